#pragma once

#include "lockstep/data/dataset.h"
#include "lockstep/image/edits.h"

/// Chooses the part of an image that a model sees, and how training edits it. The preprocessing's size must be set.
namespace lockstep {

struct Augmentation {
  bool resized_crop = false;
  bool pad_crop = false;
  bool flip = false;
  double min_crop_area = 0;
  int64_t padding = 0;

  // The edits of the cropped image, in the order in which they are made.
  bool vertical_flip = false;
  std::vector<double> jitter;  ///< Empty, or the ranges of brightness, contrast, saturation and hue.
  bool trivial_augment = false;
  int64_t rand_augment_operations = 0;
  double rand_augment_magnitude = 0;
  double erase_probability = 0;
  bool erases_with_noise = false;

  bool edits_colours() const { return !jitter.empty() || trivial_augment || rand_augment_operations > 0; }
};

/// How an image source preprocesses and augments each image.
struct ImagePipeline {
  Preprocessing preprocessing;
  Augmentation augmentation;
  Mixing mixing;
  std::vector<double> pixel_mean;  ///< The colour with which RandAugment fills.
};

/// The deterministic view, for evaluation and prediction.
image::View central_view(image::Size image, const Preprocessing& preprocessing);

/// The randomly augmented view, for training.
image::View random_view(image::Size image, const ImagePipeline& pipeline, const SampleRng& rng);

/// The random edits of a training image, after its view has been rendered.
void edit_randomly(const image::Canvas& canvas, const ImagePipeline& pipeline, const SampleRng& rng);

/// The box that random erasing (Zhong et al. 2020) covers, which may be empty.
image::Box random_erased_box(image::Size image, double probability, const SampleRng& rng);

}  // namespace lockstep
