#include "train/logistic_regression.h"

#include <dnnl.h>
#include <omp.h>

#include <algorithm>
#include <cmath>
#include <deque>
#include <numeric>
#include <span>
#include <valarray>

#include "lockstep/core/activity.h"
#include "lockstep/core/error.h"

namespace lockstep {
namespace {

/// The weights [classes, width], and then the biases.
using Point = std::valarray<float>;

double dot(const Point& a, const Point& b) {
  return std::inner_product(std::begin(a), std::end(a), std::begin(b), 0.0);
}

struct Slope {
  double loss = 0;
  Point gradient;
};

/// Turns a sample's logits into the loss's gradient with respect to them, and returns the loss.
double differentiate_sample(std::span<float> logits, const float* targets, float weight, bool is_binary) {
  double normalizer = std::ranges::max(logits);
  normalizer += std::log(std::accumulate(logits.begin(), logits.end(), 0.0,
                                         [&](double sum, double logit) { return sum + std::exp(logit - normalizer); }));
  double loss = 0;
  for (std::size_t label = 0; label < logits.size(); ++label) {
    const double logit = logits[label];
    if (is_binary) normalizer = std::max(logit, 0.0) + std::log1p(std::exp(-std::abs(logit)));
    loss += (is_binary ? normalizer : targets[label] * normalizer) - targets[label] * logit;
    logits[label] = static_cast<float>(weight * (std::exp(logit - normalizer) - targets[label]));
  }
  return weight * loss;
}

Slope slope_at(const Point& point, const LabelledFeatures& data, float penalty) {
  const auto check = [](dnnl_status_t status) {
    if (status != dnnl_success) fail("fitting the head: oneDNN's matrix product failed; set train.fit_head to false");
  };
  activity::pulse();
  const int64_t samples = data.samples();
  const int64_t width = data.width;
  const int64_t classes = data.classes;
  const int64_t first_bias = classes * width;
  std::vector<float> logits(samples * classes);
  for (int64_t at = 0; at < samples * classes; ++at) logits[at] = point[first_bias + at % classes];
  check(dnnl_sgemm('N', 'T', samples, classes, width, 1, data.features.data(), width, &point[0], width, 1,
                   logits.data(), classes));

  Slope slope{dot(point, point) * penalty / 2, penalty * point};
  for (int64_t sample = 0; sample < samples; ++sample) {
    const std::span row = std::span(logits).subspan(sample * classes, classes);
    slope.loss += differentiate_sample(row, &data.targets[sample * classes], data.weights[sample], data.is_binary);
    for (int64_t label = 0; label < classes; ++label) slope.gradient[first_bias + label] += row[label];
  }
  check(dnnl_sgemm('T', 'N', classes, width, samples, 1, logits.data(), classes, data.features.data(), width, 1,
                   &slope.gradient[0], width));
  return slope;
}

/// L-BFGS's estimate of the inverse Hessian, from the last few steps (Nocedal 1980).
class Curvature {
 public:
  void add(Point step, Point change) {
    constexpr std::size_t kRemembered = 5;
    const double product = dot(step, change);
    if (product > 0) steps_.push_front({std::move(step), std::move(change), product});
    if (steps_.size() > kRemembered) steps_.pop_back();
  }

  Point newton_step(Point gradient) const {
    if (steps_.empty()) return gradient / static_cast<float>(-std::sqrt(dot(gradient, gradient)));
    std::vector<double> shares;
    for (const Step& past : steps_) {
      shares.push_back(dot(past.step, gradient) / past.product);
      gradient -= static_cast<float>(shares.back()) * past.change;
    }
    gradient *= static_cast<float>(steps_.front().product / dot(steps_.front().change, steps_.front().change));
    for (std::size_t age = steps_.size(); age-- > 0;) {
      const Step& past = steps_[age];
      gradient += static_cast<float>(shares[age] - dot(past.change, gradient) / past.product) * past.step;
    }
    return -gradient;
  }

 private:
  struct Step {
    Point step;
    Point change;  ///< Of the gradient.
    double product;
  };

  std::deque<Step> steps_;  // The newest first.
};

Point minimise(const LabelledFeatures& data, float penalty) {
  constexpr double kMostFlops = 2e12;
  constexpr double kSettled = 1e-6;
  const double flops = 4 * static_cast<double>(data.samples() * data.classes * data.width);
  Point point(data.classes * (data.width + 1));
  Slope slope = slope_at(point, data, penalty);
  Curvature curvature;
  Point step = curvature.newton_step(slope.gradient);
  for (auto tries = static_cast<int>(std::clamp(kMostFlops / flops, 20.0, 300.0)); tries > 0; --tries) {
    const double promised = -dot(step, slope.gradient);
    if (!(promised > kSettled * slope.loss)) break;
    Slope next = slope_at(point + step, data, penalty);
    if (!(next.loss < slope.loss - 1e-4 * promised)) {
      step /= 4.0F;
      continue;
    }
    point += step;
    curvature.add(step, next.gradient - slope.gradient);
    slope = std::move(next);
    step = curvature.newton_step(slope.gradient);
  }
  return point;
}

}  // namespace

LinearClassifier fit_logistic_regression(LabelledFeatures data) {
  // The features are centred, and scaled to a mean length of 1, so that one penalty suits every model.
  constexpr float kPenalty = 0.05F;
  const int64_t width = data.width;
  std::vector<double> mean(width);
  for (std::size_t at = 0; at < data.features.size(); ++at)
    mean[at % width] += data.features[at] / static_cast<double>(data.samples());
  double squares = 0;
  for (std::size_t at = 0; at < data.features.size(); ++at)
    squares += std::pow(data.features[at] - mean[at % width], 2);
  const double scale = squares > 0 ? std::sqrt(static_cast<double>(data.samples()) / squares) : 0;
  for (std::size_t at = 0; at < data.features.size(); ++at)
    data.features[at] = static_cast<float>((data.features[at] - mean[at % width]) * scale);

  const int threads = omp_get_max_threads();
  omp_set_num_threads(1);
  const Point point = minimise(data, kPenalty);
  omp_set_num_threads(threads);

  LinearClassifier fitted;
  for (int64_t label = 0; label < data.classes; ++label) {
    double bias = point[data.classes * width + label];
    for (int64_t at = 0; at < width; ++at) {
      fitted.weight.push_back(static_cast<float>(point[label * width + at] * scale));
      bias -= fitted.weight.back() * mean[at];
    }
    fitted.bias.push_back(static_cast<float>(bias));
  }
  return fitted;
}

}  // namespace lockstep
