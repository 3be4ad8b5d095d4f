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

DataIndex index_image_files(const ImageFilesConfig& config);

/// Data::leak, for so many of `all` evaluated things, such as "image". Empty for none.
std::string describe_leak(int64_t copies, int64_t all, const std::string& thing);

/// Says which of the training's files or folders to keep. A folder or a pattern may well take in the evaluation's too,
/// and those are left out; but if training has no others, they are meant.
std::vector<bool> kept_for_training(const std::vector<Path>& train, const std::vector<Path>& eval);

/// Fills a row of i32 with the tokens, and then with padding.
inline void write_padded(std::span<const Token> tokens, std::span<std::byte> row) {
  static_assert(kNoLabel == -1);
  std::fill(std::ranges::copy(std::as_bytes(tokens), row.begin()).out, row.end(), std::byte{0xFF});
}

}  // namespace lockstep
