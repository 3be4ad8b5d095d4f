#pragma once

#include <limits>

#include "lockstep/core/stopwatch.h"
#include "lockstep/text/tokenizer.h"

/// Text of any size, which is never in memory as a whole.
namespace lockstep {

/// A file is a document, except that in a file of records each record is.
struct Corpus {
  std::vector<std::filesystem::path> files;
  std::string field;         ///< The key of a record's text. If it is empty, all files are plain text.
  bool all_records = false;  ///< No file is plain text, whatever it looks like.
  int64_t memory_limit = std::numeric_limits<int64_t>::max();  ///< A passage that would need more is refused.
};

/// The paths in their order, with each folder replaced by the files at any depth within it, sorted, but for hidden
/// ones and those that describe a data set, such as its README.
std::vector<std::filesystem::path> list_files(const std::vector<std::filesystem::path>& paths);

struct CorpusSize {
  int64_t documents = 0;
  int64_t bytes = 0;
  int64_t tokens = 0;
};

/// Where a document ends among the corpus's tokens, and what tells it from others.
struct DocumentMark {
  int64_t end = 0;
  std::uint64_t hash = 0;
  std::size_t file = 0;  ///< In the corpus's list.
};

/// Gives `use` all tokens in order, from one thread at a time. The end-of-text token stands between documents, and
/// each begins with the start-of-text token, if the tokenizer has one. `marks`, if given, gains each document's.
CorpusSize tokenize_corpus(const Corpus& corpus, const Tokenizer& tokenizer, int threads,
                           const std::function<void(std::span<const Token>)>& use,
                           std::vector<DocumentMark>* marks = nullptr);

/// The corpus as train_vocabulary() takes it. The corpus must outlive the function.
std::function<bool(std::string&)> lines_of(const Corpus& corpus);

}  // namespace lockstep
