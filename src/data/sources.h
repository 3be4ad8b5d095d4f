#pragma once

#include <algorithm>

#include "lockstep/data/dataset.h"

/// One overload for each alternative of DataConfig.
namespace lockstep {

Data load_source(const FakeImagesConfig& config, int64_t memory_limit);
Data load_source(const FakeTokensConfig& config, int64_t memory_limit);
Data load_source(const SearchGraphsConfig& config, int64_t memory_limit);
Data load_source(const IdxConfig& config, int64_t memory_limit);
Data load_source(const CifarConfig& config, int64_t memory_limit);
Data load_source(const ImageFilesConfig& config, DataIndex index);
Data load_source(const TextConfig& config, const std::optional<TokenizerFiles>& files, int64_t memory_limit,
                 int threads);
Data load_source(const TokenFilesConfig& config, const std::optional<TokenizerFiles>& files, int64_t memory_limit,
                 int threads);

Data load_source(const ParallelTextConfig& config, const std::optional<TokenizerFiles>& files, int64_t memory_limit,
                 int threads);

/// Fills a row of i32 with the tokens, and then with padding.
inline void write_padded(std::span<const Token> tokens, std::span<std::byte> row) {
  static_assert(kNoLabel == -1);
  std::fill(std::ranges::copy(std::as_bytes(tokens), row.begin()).out, row.end(), std::byte{0xFF});
}

}  // namespace lockstep
