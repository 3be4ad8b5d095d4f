#pragma once

#include "lockstep/data/dataset.h"
#include "lockstep/data/views.h"

namespace lockstep {

struct LabelledPixels {
  Shape image_shape;  ///< [H, W, C]
  std::vector<std::uint8_t> pixels;
  std::vector<std::uint8_t> labels;

  int64_t bytes() const { return std::ssize(pixels) + std::ssize(labels); }
};

/// Makes data sets of decoded images of one size. `eval` may be empty.
Data data_in_memory(LabelledPixels train, LabelledPixels eval, const ImagePipeline& pipeline);

}  // namespace lockstep
