#pragma once

#include "lockstep/data/dataset.h"
#include "lockstep/image/image.h"

/// Which part of an image a model sees. The preprocessing has its size stated.
namespace lockstep {

/// For evaluation and prediction.
image::View central_view(image::Size image, const Preprocessing& preprocessing);

/// For training.
image::View random_view(image::Size image, const ImagePipeline& pipeline, const Chance& chance);

}  // namespace lockstep
