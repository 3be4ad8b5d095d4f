#include "text/documents.h"

#include <algorithm>
#include <cmath>

#include "lockstep/core/error.h"
#include "lockstep/core/log.h"
#include "lockstep/core/units.h"

namespace lockstep {
namespace {

std::string place_of(const Passage& record) {
  return fmt::format("{}: {} {}", record.file->string(), record.layout == RecordLayout::kLines ? "line" : "element",
                     record.number);
}

}  // namespace

void Passage::unwrap(const std::string& field) {
  if (layout == RecordLayout::kNone) return;
  try {
    RecordText record = text_of_record(content, field);
    content = std::move(record.text);
    if (!record.has_field) keys_but_no_field = std::move(record.keys);
  } catch (const Error& error) {
    refuse("{}: {}", place_of(*this), error.what());
  }
}

void EmptyRecords::note(const Passage& passage) {
  if (passage.file != file_) {
    end_file();
    file_ = passage.file;
    keys_but_no_field_ = passage.keys_but_no_field;
  }
  if (!passage.keys_but_no_field) keys_but_no_field_.reset();
  if (passage.layout != RecordLayout::kNone && passage.content.empty() && count_++ == 0) first_ = place_of(passage);
}

void EmptyRecords::finish() {
  end_file();
  if (count_ > 0)
    log::warn(R"(left out {} with no text under "{}", such as {})", count_of(count_, "record"), field_, first_);
}

void EmptyRecords::end_file() {
  if (!keys_but_no_field_) return;
  refuse(R"(no record of {} has the key "{}", and the first has {}; name the right one in data.field or --field)",
         file_->string(), field_, keys_but_no_field_->empty() ? "none" : *keys_but_no_field_);
}

DocumentReader::DocumentReader(const Corpus& corpus, TextFile::Measure measure)
    : corpus_(corpus), measure_(std::move(measure)) {
  for (const std::filesystem::path& file : corpus.files) {
    std::error_code unknown;
    const std::uintmax_t bytes = std::filesystem::file_size(file, unknown);
    total_bytes_ += unknown ? NAN : static_cast<double>(bytes);
  }
}

std::optional<Passage> DocumentReader::next() {
  for (; index_ < corpus_.files.size(); ++index_) {
    if (!file_) {
      file_.emplace(corpus_.files[index_]);
      layout_ = layout_of(file_->peek(), corpus_.field, corpus_.all_records || has_json_name(corpus_.files[index_]));
      pieces_of_file_ = 0;
    }
    report_progress();
    if (auto passage = next_in_file()) return passage;
    bytes_of_earlier_files_ += file_->bytes_read();
    file_.reset();
  }
  return {};
}

std::optional<Passage> DocumentReader::next_in_file() {
  const std::filesystem::path* path = &corpus_.files[index_];
  if (layout_ == RecordLayout::kArray) return next_element();
  if (layout_ == RecordLayout::kNone) {
    std::optional<std::string> text = file_->next(measure_);
    if (!text) return {};
    return Passage{std::move(*text), pieces_of_file_++ > 0, path};
  }
  while (std::optional<std::string> line = file_->next_line()) {
    ++pieces_of_file_;
    if (line->find_first_not_of(" \t\r") != std::string::npos)
      return Passage{std::move(*line), false, path, layout_, pieces_of_file_};
  }
  return {};
}

std::optional<Passage> DocumentReader::next_element() {
  const std::filesystem::path* path = &corpus_.files[index_];
  const std::string piece = file_->next(through_next_element).value_or("");
  const std::size_t start = std::min(piece.find('{'), piece.size());
  std::string before = piece.substr(0, start);
  std::erase_if(before, [](char letter) { return std::isspace(static_cast<unsigned char>(letter)) != 0; });
  const bool is_first = pieces_of_file_++ == 0;
  if (start == piece.size() && before == (is_first ? "[]" : "]")) return {};
  Passage element{piece.substr(start), false, path, layout_, pieces_of_file_};
  if (start == piece.size() || before != (is_first ? "[" : ",")) {
    refuse("{}: the file must be one whole array of objects, or have an object on each line; it may be cut short",
           place_of(element));
  }
  return element;
}

void DocumentReader::report_progress() {
  constexpr double kSecondsBetweenReports = 2;
  if (since_report_.seconds() < std::max(kSecondsBetweenReports, since_start_.seconds() / 20)) return;
  since_report_.restart();
  const int64_t bytes = bytes_of_earlier_files_ + file_->bytes_read();
  const double share = static_cast<double>(bytes) / total_bytes_;
  if (share > 0) {
    log::info("reading text: {:.0f}% ({}), {} left", 100 * share, format_bytes(bytes),
              format_duration(since_start_.seconds() * std::max(0.0, 1 / share - 1)));
  } else {
    log::info("reading text for {}", format_duration(since_start_.seconds()));
  }
}

}  // namespace lockstep
