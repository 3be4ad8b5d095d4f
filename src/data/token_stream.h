#pragma once

#include "lockstep/data/dataset.h"
#include "lockstep/text/token_file.h"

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

/// Makes the stream of the files under `train` or `eval`, and adds what it has read to the digest.
using OpenStream = std::function<TokenStream(const std::vector<Path>& files, Digest& digest)>;

/// Cuts the streams into samples. `tokenizer` may be null.
Data data_of_streams(const TokenStreamConfig& config, int64_t vocabulary, const Tokenizer* tokenizer,
                     const OpenStream& open);

}  // namespace lockstep
