#pragma once

#include <vector>

#include "lockstep/core/integer.h"

namespace lockstep {

struct LabelledFeatures {
  int64_t samples() const { return std::ssize(weights); }

  int64_t width = 0;
  int64_t classes = 0;
  std::vector<float> features;  ///< [samples, width]
  std::vector<float> targets;   ///< [samples, classes]
  std::vector<float> weights;   ///< [samples]
  bool is_binary = false;       ///< Each class has a sigmoid of its own, in place of one softmax.
};

struct LinearClassifier {
  std::vector<float> weight;  ///< [classes, width]
  std::vector<float> bias;
};

/// Minimises the weighted cross-entropy with an L2 penalty, by L-BFGS. It works on one thread, so that the result does
/// not depend on the number of ranks or threads.
LinearClassifier fit_logistic_regression(LabelledFeatures data);

}  // namespace lockstep
