#include "text/documents.h"

#include <nlohmann/json.hpp>

#include <algorithm>

#include "lockstep/core/error.h"
#include "lockstep/core/log.h"
#include "lockstep/core/units.h"
#include "lockstep/formats/json_limits.h"

namespace lockstep {
namespace {

bool is_json_lines(const std::filesystem::path& file) {
  std::string name = in_lower_case(file.filename().string());
  if (name.ends_with(".gz")) name.resize(name.size() - 3);
  return name.find(".jsonl") != std::string::npos || name.ends_with(".ndjson") || name.ends_with(".json");
}

}  // namespace

void Passage::unwrap(const std::string& field) {
  if (json_line == 0) return;
  const auto wrong = [&](const std::string& fault) { refuse("{}: line {}: {}", file->string(), json_line, fault); };
  nlohmann::json object;
  try {
    check_json_limits(content, {.depth = 64, .values = 1'000'000});
    object = nlohmann::json::parse(content);
  } catch (const std::exception& error) {
    wrong(fmt::format("{:.200}. Each line must be one JSON object, in UTF-8", without_library_code(error.what())));
  }
  if (object.is_array()) wrong("it is an array; write each of its objects on a line, as `jq -c .[]` does");
  if (!object.contains(field) || !object[field].is_string()) {
    wrong(fmt::format(R"(it has no text under "{}"; name the right key in data.field or --field)", field));
  }
  content = std::move(object[field].get_ref<std::string&>());
  json_line = 0;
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
      json_lines_ = corpus_.all_json_lines || is_json_lines(corpus_.files[index_]);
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
  if (!json_lines_) {
    std::optional<std::string> text = file_->next(measure_);
    if (!text) return {};
    return Passage{std::move(*text), pieces_of_file_++ > 0, path};
  }
  while (std::optional<std::string> line = file_->next_line()) {
    ++pieces_of_file_;
    if (line->find_first_not_of(" \t\r") != std::string::npos)
      return Passage{std::move(*line), false, path, pieces_of_file_};
  }
  return {};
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
