#pragma once

#include "lockstep/data/dataset.h"

/// One overload for each alternative of DataConfig.
namespace lockstep {

Data load_source(const FakeImagesConfig& config, int64_t memory_limit);
Data load_source(const FakeTokensConfig& config, int64_t memory_limit);
Data load_source(const IdxConfig& config, int64_t memory_limit);
Data load_source(const CifarConfig& config, int64_t memory_limit);
Data load_source(const ImageFilesConfig& config, DataIndex index);
Data load_source(const TextConfig& config, const std::optional<TokenizerFiles>& files, int threads);
Data load_source(const TokenFilesConfig& config, const std::optional<TokenizerFiles>& files, int threads);

}  // namespace lockstep
