#pragma once

#include "lockstep/data/dataset.h"
#include "lockstep/image/image.h"

/// Chooses the part of an image that a model sees. The preprocessing's size must be set.
namespace lockstep {

struct Augmentation {
  bool resized_crop = false;
  bool pad_crop = false;
  bool flip = false;
  double min_crop_area = 0;
  int64_t padding = 0;
};

/// How an image source preprocesses and augments each image.
struct ImagePipeline {
  Preprocessing preprocessing;
  Augmentation augmentation;
};

/// The deterministic view, for evaluation and prediction.
image::View central_view(image::Size image, const Preprocessing& preprocessing);

/// The randomly augmented view, for training.
image::View random_view(image::Size image, const ImagePipeline& pipeline, const SampleRng& rng);

}  // namespace lockstep
