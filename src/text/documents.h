#pragma once

#include "lockstep/text/corpus.h"
#include "text/record_file.h"

namespace lockstep {

/// A document, or a part of one.
struct Passage {
  std::string content;
  bool continues = false;
  const std::filesystem::path* file = nullptr;
  std::optional<FileRecord> record;              ///< Where the content is still to be taken from.
  std::optional<std::string> keys_but_no_field;  ///< Set by unwrap().

  std::size_t bytes() const { return record ? record->bytes() : content.size(); }
  /// Puts a record's text in `content`. Apart from reading, so that other threads can do it. Call it once.
  void unwrap(const std::string& field);
};

/// Counts the records that have no text, in the order of reading.
class EmptyRecords {
 public:
  explicit EmptyRecords(const std::string& field) : field_(field) {}

  /// After its unwrap(). Refuses the file before, if none of its records had the field.
  void note(const Passage& passage);
  /// Likewise for the last file, and warns of the count.
  void finish();

 private:
  void end_file();

  const std::string& field_;
  const std::filesystem::path* file_ = nullptr;
  std::optional<std::string> keys_but_no_field_;  // While no record of this file has had it.
  int64_t count_ = 0;
  std::string first_;
};

/// A corpus from start to end.
class DocumentReader {
 public:
  /// `measure` cuts a plain file into passages.
  DocumentReader(const Corpus& corpus, TextFile::Measure measure);

  /// Empty at the end. Now and then it logs how far it has come.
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
