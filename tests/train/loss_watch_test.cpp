#include "lockstep/diagnostics/loss_watch.h"

#include <gtest/gtest.h>

#include <cmath>
#include <functional>
#include <random>

namespace lockstep {
namespace {

/// The last usual step before each spike, in 5,000 steps of a curve with noise.
std::vector<int64_t> spikes_of(const std::function<double(double step)>& curve, double noise) {
  std::mt19937 random(1);
  std::lognormal_distribution<double> factor(0, noise);
  LossWatch watch;
  std::vector<int64_t> steps;
  for (int64_t step = 1; step <= 5000; ++step) {
    const auto spike = watch.observe(step, curve(static_cast<double>(step)) * factor(random));
    if (spike) steps.push_back(spike->last_usual_step);
  }
  return steps;
}

double learning(double step) { return 2 + 8 * std::exp(-step / 200); }

TEST(LossWatch, NoiseAndOneBadBatchAreNoSpike) {
  for (const double noise : {0.001, 0.05, 0.3}) EXPECT_TRUE(spikes_of(learning, noise).empty()) << noise;
  EXPECT_TRUE(spikes_of([](double step) { return step == 3000 ? 50 : learning(step); }, 0.05).empty());
  EXPECT_TRUE(spikes_of([](double step) { return std::exp(-step / 500); }, 0.3).empty());
}

TEST(LossWatch, AJumpIsToldOnce) {
  EXPECT_EQ(spikes_of([](double step) { return step > 3000 ? 7 : learning(step); }, 0.05), std::vector<int64_t>{3000});
}

TEST(LossWatch, ASlowClimbIsNoticed) {
  const std::vector steps =
      spikes_of([](double step) { return learning(step) + std::max(0.0, step - 3000) / 1000; }, 0.01);
  ASSERT_FALSE(steps.empty());
  EXPECT_LT(steps.front(), 3700);
}

}  // namespace
}  // namespace lockstep
