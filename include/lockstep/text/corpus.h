#pragma once

#include <limits>

#include "lockstep/core/stopwatch.h"
#include "lockstep/text/tokenizer.h"

/// Streams text corpora of any size, without holding them in memory.
namespace lockstep {

/// The files of a corpus. Each plain text file is one document, and so is each record of a file of records.
struct Corpus {
  std::vector<std::filesystem::path> files;
  std::string field;         ///< The key of a record's text. If it is empty, all files are plain text.
  bool all_records = false;  ///< Requires records in every file, so that none is read as plain text.
  int64_t memory_limit = std::numeric_limits<int64_t>::max();  ///< A passage that would need more is refused.
};

/// Expands each folder in `paths` to its files, recursively and sorted, and keeps the order of `paths`. Leaves out
/// hidden files, and files that describe a data set, such as its README.
std::vector<std::filesystem::path> list_files(const std::vector<std::filesystem::path>& paths);

struct CorpusSize {
  int64_t documents = 0;
  int64_t bytes = 0;
  int64_t tokens = 0;
};

/// A document's end position among the corpus's tokens, and a hash of its text.
struct DocumentMark {
  int64_t end = 0;
  std::uint64_t hash = 0;
  std::size_t file = 0;  ///< An index into Corpus::files.
};

/// Calls `use` with all tokens in order, from one thread at a time. The end-of-text token separates documents, and each
/// begins with the start-of-text token, if the tokenizer has one. `marks`, if given, gets an entry for each document.
CorpusSize tokenize_corpus(const Corpus& corpus, const Tokenizer& tokenizer, int threads,
                           const std::function<void(std::span<const Token>)>& use,
                           std::vector<DocumentMark>* marks = nullptr);

/// Returns a line reader over the corpus, for train_vocabulary(). The corpus must outlive the reader.
std::function<bool(std::string&)> lines_of(const Corpus& corpus);

}  // namespace lockstep
