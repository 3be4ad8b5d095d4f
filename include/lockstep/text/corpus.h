#pragma once

#include <limits>

#include "lockstep/core/stopwatch.h"
#include "lockstep/text/tokenizer.h"

/// Text of any size, which is never in memory as a whole.
namespace lockstep {

/// A file is a document, except that in JSON Lines or a JSON array each object is.
struct Corpus {
  std::vector<std::filesystem::path> files;
  std::string field;                                           ///< The key of an object's text.
  bool all_records = false;                                    ///< No file is plain text, whatever it looks like.
  int64_t memory_limit = std::numeric_limits<int64_t>::max();  ///< A passage that would need more is refused.
};

/// The paths in their order, with each folder replaced by the files at any depth within it, sorted, but for hidden
/// ones and a data set's README.
std::vector<std::filesystem::path> list_files(const std::vector<std::filesystem::path>& paths);

struct CorpusSize {
  int64_t documents = 0;
  int64_t bytes = 0;
  int64_t tokens = 0;
};

/// Gives `use` all tokens in order, from one thread at a time. The end-of-text token stands between documents, and
/// each begins with the start-of-text token, if the tokenizer has one.
CorpusSize tokenize_corpus(const Corpus& corpus, const Tokenizer& tokenizer, int threads,
                           const std::function<void(std::span<const Token>)>& use);

/// The corpus as train_vocabulary() takes it. The corpus must outlive the function.
std::function<bool(std::string&)> lines_of(const Corpus& corpus);

}  // namespace lockstep
