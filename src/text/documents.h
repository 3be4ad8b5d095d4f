#pragma once

#include "lockstep/text/corpus.h"
#include "text/record_file.h"

namespace lockstep {

/// A document, or a part of one.
struct Passage {
  std::string content;
  bool continues = false;
  const std::filesystem::path* file = nullptr;
  std::optional<FileRecord> record;              ///< The record from which unwrap() takes the content.
  std::optional<std::string> keys_but_no_field;  ///< The record's keys, if unwrap() did not find the field.

  std::size_t bytes() const { return record ? record->bytes() : content.size(); }
  /// Moves a record's text into `content`. This is separate from reading so that it can run in parallel. Call it once.
  void unwrap(const std::string& field);
};

/// Counts the records that have no text. Passages must be noted in reading order.
class EmptyRecords {
 public:
  explicit EmptyRecords(const std::string& field) : field_(field) {}

  /// Call it after unwrap(). At a new file, refuses the previous one if none of its records had the field.
  void note(const Passage& passage);
  /// Checks the last file as note() does, and warns about the number of empty records.
  void finish();

 private:
  void end_file();

  const std::string& field_;
  const std::filesystem::path* file_ = nullptr;
  std::optional<std::string> keys_but_no_field_;  // Set while no record of this file has had the field.
  int64_t count_ = 0;
  std::string first_;
};

/// Reads a corpus sequentially, as passages.
class DocumentReader {
 public:
  /// `measure` cuts a plain file into passages.
  DocumentReader(const Corpus& corpus, TextFile::Measure measure);

  /// The next passage, or empty at the end. Logs progress periodically.
  std::optional<Passage> next();

 private:
  std::optional<Passage> next_in_file();
  void report_progress();

  const Corpus& corpus_;
  TextFile::Measure measure_;
  std::size_t index_ = 0;
  std::optional<RecordFile> file_;
  int64_t pieces_of_file_ = 0;

  double total_bytes_ = 0;
  int64_t bytes_of_earlier_files_ = 0;
  Stopwatch since_start_;
  Stopwatch since_report_;
};

}  // namespace lockstep
