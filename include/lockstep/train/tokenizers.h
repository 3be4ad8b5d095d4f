#pragma once

#include "lockstep/checkpoint/checkpoint.h"
#include "lockstep/text/tokenizer.h"

/// Where a model's tokenizer comes from. An empty optional says that it has none.
namespace lockstep {

/// That of a run folder, a checkpoint or a Hugging Face folder, or the tokenizer's own file.
std::optional<TokenizerFiles> tokenizer_at(const Path& path);

/// The one that `data.tokenizer` names, or else that of `model.pretrained`. If that is gone, a run that has a
/// checkpoint goes on with the checkpoint's. Refuses text that has none.
std::optional<TokenizerFiles> find_tokenizer(const Config& config);

}  // namespace lockstep
