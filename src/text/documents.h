#pragma once

#include "lockstep/text/corpus.h"
#include "lockstep/text/text_file.h"

namespace lockstep {

/// A document, or a part of one.
struct Passage {
  std::string content;
  bool continues = false;
  const std::filesystem::path* file = nullptr;
  int64_t json_line = 0;  ///< Above 0 while `content` is that line of JSON Lines.

  /// Leaves only the text in `content`. Apart from reading, so that other threads can do it.
  void unwrap(const std::string& field);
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
  std::optional<TextFile> file_;
  bool json_lines_ = false;
  int64_t pieces_of_file_ = 0;

  double total_bytes_ = 0;
  int64_t bytes_of_earlier_files_ = 0;
  Stopwatch since_start_;
  Stopwatch since_report_;
};

}  // namespace lockstep
