#pragma once

#include "lockstep/data/source.h"
#include "lockstep/data/views.h"
#include "lockstep/keys/keys.h"

/// The keys that say how images are resized, augmented and mixed.
namespace lockstep {

Key image_size_key();
/// The size that `data` states for evaluation, or else the model's. Empty if it is that of training.
std::vector<int64_t> read_eval_image_size(Keys& keys, const ImageClassifier& model);
Mixing read_mixing(Keys& keys);
ImagePipeline read_pipeline(Keys& keys, const SourceContext& context, const std::string& usual_crop,
                            bool augment_by_default);

}  // namespace lockstep
