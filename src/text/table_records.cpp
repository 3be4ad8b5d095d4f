#include "text/table_records.h"

#include <algorithm>
#include <array>

#include "lockstep/core/error.h"
#include "lockstep/core/units.h"
#include "lockstep/text/sentence_pairs.h"

namespace lockstep {
namespace {

constexpr std::size_t kMostColumns = 100'000;
constexpr std::array kDelimiters{',', '\t', ';'};

struct TableRow {
  std::vector<std::string> cells;
  std::size_t length = 0;  ///< Includes the line break. 0 if the text ends before one.
  bool has_bad_quote = false;
  bool has_doubled_quote = false;  ///< Whether a quoted cell contains an escaped quote.
};

/// Finds the closing quote of the cell whose opening quote is at `start`. Quotes inside the cell are doubled.
std::size_t find_closing_quote(std::string_view text, std::size_t start) {
  std::size_t at = text.find('"', start + 1);
  while (at != std::string_view::npos && text.substr(at).starts_with(R"("")")) at = text.find('"', at + 2);
  return at;
}

std::string without_doubled_quotes(std::string_view text) {
  std::string cell;
  for (std::size_t at = 0; at < text.size(); at += text[at] == '"' ? 2 : 1) cell += text[at];
  return cell;
}

/// Parses the first row of `text`. A cell that begins with a quote but is not quoted by RFC 4180 is taken literally.
TableRow split_row(std::string_view text, char delimiter, bool is_all_text) {
  const std::string ends{delimiter, '\n'};
  TableRow row;
  for (std::size_t at = 0; row.cells.size() <= kMostColumns; ++at) {
    const bool opens_quote = text.substr(at).starts_with('"');
    const std::size_t closing = opens_quote ? find_closing_quote(text, at) : 0;
    if (opens_quote && closing >= text.size() - 1 && !is_all_text) return {};
    const bool is_quoted = opens_quote && closing < text.size() &&
                           (closing + 1 == text.size() || ends.find(text[closing + 1]) != std::string::npos);
    const std::size_t end = is_quoted ? closing + 1 : std::min(text.find_first_of(ends, at), text.size());
    row.cells.push_back(is_quoted ? without_doubled_quotes(text.substr(at + 1, closing - at - 1))
                                  : std::string(text.substr(at, end - at)));
    row.has_doubled_quote |= is_quoted && row.cells.back().find('"') != std::string::npos;
    row.has_bad_quote |= opens_quote && !is_quoted;
    row.length = end < text.size() ? end + 1 : 0;
    if (end == text.size() || text[end] == '\n') break;
    at = end;
  }
  return row;
}

std::vector<std::string> column_names(const TableRow& header) {
  std::vector<std::string> names;
  names.reserve(header.cells.size());
  for (const std::string& cell : header.cells) names.emplace_back(trimmed(cell));
  return names;
}

TableRow first_line(std::string_view text, char delimiter) {
  return split_row(text.substr(0, text.find('\n')), delimiter, /*is_all_text=*/true);
}

class TableReader {
 public:
  TableReader(TextFile& file, char delimiter, std::vector<std::string> keys) : file_(&file), delimiter_(delimiter) {
    const std::optional<TableRow> header = next_row();
    if (!header) return;
    const std::vector<std::string> names = column_names(*header);
    width_ = names.size();
    nlohmann::json shown = nlohmann::json::object();
    for (const std::string& name : names) {
      if (name.find('\r') != std::string::npos && header->length == 0)
        refuse("the lines of {} end in CR alone; convert it with `tr '\\r' '\\n'`", file.name());
      shown[name] = nullptr;
    }
    // pandas gives its index no name, and a spreadsheet may add empty columns.
    constexpr std::size_t kMostWanted = 1000;
    if (keys.empty() && width_ > kMostWanted) refuse("{} has more than {} columns", file.name(), kMostWanted);
    if (keys.empty()) std::ranges::remove_copy(names, std::back_inserter(keys), "");
    for (const std::string& key : keys) {
      if (!shown.contains(key)) refuse_missing_key(file.name(), key, list_keys(shown));
      if (std::ranges::count(names, key) > 1) refuse(R"({} has two columns called "{}"; rename one)", file.name(), key);
      wanted_[key] = std::ranges::find(names, key) - names.begin();
    }
  }

  std::optional<FileRecord> operator()() {
    std::optional<TableRow> row = next_row();
    if (!row) return {};
    std::vector<std::string>& cells = row->cells;
    while (cells.size() > width_ && cells.back().empty()) cells.pop_back();
    if (cells.size() != width_) {
      refuse(
          "{}: row {} has {}, and the header has {}; put a cell that holds a delimiter or a line break in quotes, or "
          "copy the file again",
          file_->name(), rows_, count_of(std::ssize(cells), "cell"), width_);
    }
    FileRecord record{.fields = nlohmann::ordered_json::object(), .unit = "row", .number = rows_};
    for (const auto& [key, column] : wanted_) record.fields[key] = std::move(cells[column]);
    return record;
  }

 private:
  /// The next row, skipping blank lines.
  std::optional<TableRow> next_row() {
    for (;;) {
      TableRow row;
      const std::optional<std::string> text = file_->next([&](std::string_view more) {
        row = split_row(more, delimiter_, file_->has_ended());
        return row.length;
      });
      if (!text) return {};
      ++rows_;
      if (text->find_first_not_of(" \n") == std::string::npos) continue;
      check_quotes(row, *text);
      return row;
    }
  }

  /// Refuses bad or ambiguous quoting. Many TSV files use no quoting, so their cells may just begin with a quote.
  void check_quotes(const TableRow& row, std::string_view text) {
    if (row.has_bad_quote && delimiter_ != '\t') {
      refuse("{}: row {} has a cell whose quotes do not match; double each quote within a cell, or copy the file again",
             file_->name(), rows_);
    }
    if (text.ends_with('\n')) text.remove_suffix(1);
    quotes_cells_ |= row.has_doubled_quote;
    if (delimiter_ != '\t' || quotes_cells_ || width_ < 2 || text.find('\n') == std::string_view::npos) return;
    for (std::size_t start = 0; start <= text.size();) {
      const std::string_view line = text.substr(start, text.find('\n', start) - start);
      quotes_cells_ = static_cast<std::size_t>(std::ranges::count(line, '\t')) != width_ - 1;
      if (quotes_cells_) return;
      start += line.size() + 1;
    }
    refuse(
        "{}: row {} has a quote that ends some lines later, and those may be one cell or rows of their own; save the "
        "file as CSV or JSON Lines",
        file_->name(), rows_);
  }

  TextFile* file_;
  char delimiter_;
  bool quotes_cells_ = false;  // Whether a row has shown that the file uses quoting.
  std::size_t width_ = 0;
  std::map<std::string, std::size_t> wanted_;  // The column of each key.
  int64_t rows_ = 0;                           // The row number as a spreadsheet shows it.
};

}  // namespace

std::optional<char> find_delimiter(std::string_view start, const std::vector<std::string>& keys, bool may_be_prose) {
  for (const char delimiter : kDelimiters) {
    const TableRow header = first_line(start, delimiter);
    const std::vector<std::string> names = may_be_prose ? header.cells : column_names(header);
    const auto is_column = [&](const std::string& key) { return std::ranges::count(names, key) > 0; };
    const auto follows_space = [](const std::string& name) { return name.starts_with(' '); };
    if (names.size() > 1 && std::ranges::all_of(keys, is_column) && std::ranges::none_of(names, follows_space))
      return delimiter;
  }
  return {};
}

char likeliest_delimiter(std::string_view start, char usual) {
  const auto cells = [&](char delimiter) { return first_line(start, delimiter).cells.size(); };
  return cells(usual) > 1 || usual == '\t' ? usual : std::ranges::max(kDelimiters, {}, cells);
}

NextRecord table_records(TextFile& file, char delimiter, const std::vector<std::string>& keys) {
  return TableReader(file, delimiter, keys);
}

}  // namespace lockstep
