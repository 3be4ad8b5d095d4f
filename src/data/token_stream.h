#pragma once

#include "data/split_files.h"
#include "lockstep/data/source.h"
#include "lockstep/text/corpus.h"
#include "lockstep/text/token_shards.h"

namespace lockstep {

/// The tokens of some files, one after another.
class TokenStream {
 public:
  void append(TokenFile file);

  int64_t size() const { return ends_.empty() ? 0 : ends_.back(); }
  void read(int64_t first, std::span<Token> tokens) const;

 private:
  std::vector<TokenFile> files_;
  std::vector<int64_t> ends_;
};

/// Collects tokens in unnamed temporary files, so that not even a killed job leaves them behind.
class TokenSpool {
 public:
  explicit TokenSpool(int64_t vocabulary);

  /// Returns the place of the first token in the stream.
  int64_t append(std::span<const Token> tokens);
  /// The stream has all tokens only after this call.
  void close() { shards_.close(); }
  std::shared_ptr<const TokenStream> stream() const { return stream_; }

 private:
  std::shared_ptr<TokenStream> stream_ = std::make_shared<TokenStream>();
  TokenShards shards_;
  int64_t size_ = 0;
};

/// Some files as one stream, with a mark for each of their documents. A token file counts as one document.
struct OpenedFiles {
  TokenStream stream;
  std::vector<DocumentMark> documents;
};

/// Opens the files under `train` or `eval`, and adds what it has read to the digest.
using OpenStream = std::function<OpenedFiles(const std::vector<Path>& files, Digest& digest)>;

/// The base class of sources whose files form one stream of tokens, which is cut into samples.
class TokenStreamSource : public DataSource {
 public:
  TokenStreamSource(Keys& keys, const SourceContext& context, double usual_eval_fraction, bool bytes_by_default);

  const TokenizerChoice* tokenizer() const final { return &tokenizer_; }

 protected:
  bool can_evaluate_alone() const final { return !files_.eval.empty(); }
  /// Holds out a share of each source, and cuts the streams into samples. `tokenizer` may be null. `document` is what
  /// messages call one document.
  Data cut_into_samples(const DataIndex& index, int64_t vocabulary, const Tokenizer* tokenizer, const OpenStream& open,
                        const char* document) const;

  TokenizerChoice tokenizer_;

 private:
  SplitFiles files_;
  double eval_fraction_;
  int64_t context_;
};

}  // namespace lockstep
