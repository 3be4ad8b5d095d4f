#pragma once

#include "lockstep/saved/saved_model.h"
#include "lockstep/text/tokenizer.h"

/// Where a model's tokenizer comes from. An empty optional says that it has none.
namespace lockstep {

/// That of a run folder, a checkpoint or a Hugging Face folder, or the tokenizer's own file.
std::optional<TokenizerFiles> tokenizer_at(const Path& path);

/// True also if the model has none that can be read.
bool is_tokenizer_of(const Path& model, const TokenizerFiles& files);

std::optional<TokenizerFiles> tokenizer_of(const SavedModel& model);

/// The one that `data.tokenizer` names, or else that of `model.pretrained`. Sentence pairs that have none get a newly
/// trained one, and other text is refused.
std::optional<TokenizerFiles> find_tokenizer(const Config& config);

/// Likewise, but the checkpoint's takes the place of the pretrained model's, of a newly trained one, and of one that is
/// gone.
std::optional<TokenizerFiles> tokenizer_to_resume_with(const Config& config, const Path& checkpoint);

}  // namespace lockstep
