#pragma once

#include "lockstep/data/dataset.h"
#include "lockstep/image/image.h"

/// Which part of an image a model sees. The preprocessing has its size stated.
namespace lockstep {

struct Augmentation {
  bool resized_crop = false;
  bool pad_crop = false;
  bool flip = false;
  double min_crop_area = 0;
  int64_t padding = 0;
};

/// What a source of images makes of each.
struct ImagePipeline {
  Preprocessing preprocessing;
  Augmentation augmentation;
};

/// For evaluation and prediction.
image::View central_view(image::Size image, const Preprocessing& preprocessing);

/// For training.
image::View random_view(image::Size image, const ImagePipeline& pipeline, const SampleRng& rng);

}  // namespace lockstep
