#include "text/documents.h"

#include <algorithm>
#include <cmath>

#include "lockstep/core/error.h"
#include "lockstep/core/log.h"
#include "lockstep/core/units.h"

namespace lockstep {
namespace {

std::string place_of(const Passage& passage) {
  return fmt::format("{}: {} {}", passage.file->string(), passage.record->unit, passage.record->number);
}

RecordFile::Expected expected_in(const Corpus& corpus) {
  using enum RecordFile::Expected;
  return corpus.field.empty() ? kPlain : corpus.all_records ? kRecords : kAny;
}

}  // namespace

void Passage::unwrap(const std::string& field) {
  if (!record) return;
  try {
    nlohmann::json fields = record->take_fields();
    std::optional<std::string> text = take_text(fields, field);
    if (!text) keys_but_no_field = list_keys(fields);
    content = std::move(text).value_or("");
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
  if (passage.record && passage.content.empty() && count_++ == 0) first_ = place_of(passage);
}

void EmptyRecords::finish() {
  end_file();
  if (count_ > 0)
    log::warn(R"(left out {} with no text under "{}", such as {})", count_of(count_, "record"), field_, first_);
}

void EmptyRecords::end_file() {
  if (keys_but_no_field_) refuse_missing_key(file_->string(), field_, *keys_but_no_field_);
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
      file_.emplace(corpus_.files[index_], std::vector{corpus_.field}, expected_in(corpus_));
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
  if (TextFile* plain = file_->plain()) {
    std::optional<std::string> text = plain->next(measure_);
    if (!text) return {};
    return Passage{std::move(*text), pieces_of_file_++ > 0, path};
  }
  std::optional<FileRecord> record = file_->next();
  if (!record) return {};
  return Passage{.file = path, .record = std::move(record)};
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
