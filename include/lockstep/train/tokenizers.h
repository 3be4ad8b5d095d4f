#pragma once

#include "lockstep/checkpoint/checkpoint.h"
#include "lockstep/text/tokenizer.h"

/// Where a model's tokenizer comes from. An empty optional says that it has none.
namespace lockstep {

/// That of a run folder, a checkpoint or a Hugging Face folder, or the tokenizer's own file.
std::optional<TokenizerFiles> tokenizer_at(const Path& path);

/// The one that `data.tokenizer` names, or else that of `model.pretrained`. If that is gone, a run that has a
/// checkpoint goes on with the checkpoint's. Sentence pairs that have none get a newly trained one, and other
/// text is refused.
std::optional<TokenizerFiles> find_tokenizer(const Config& config);

/// The one that the run has trained for itself, if it has got as far as a checkpoint.
std::optional<TokenizerFiles> trained_tokenizer_on_record(const Config& config);

}  // namespace lockstep
