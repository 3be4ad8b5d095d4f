#include "backend/cuda/module/trial.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>

#include "backend/cuda/plain_kernels.h"
#include "lockstep/core/error.h"

namespace lockstep::cuda {

double root_mean_square(const std::vector<double>& values) {
  const double squares = std::inner_product(values.begin(), values.end(), values.begin(), 0.0);
  return std::sqrt(squares / static_cast<double>(values.size()));
}

Trial::Trial(const Queue& queue, double patience_seconds)
    : queue_(queue), patience_seconds_(patience_seconds), samples_(add_tensor(f32({kSamples, 1}))) {}

Tensor Trial::add_tensor(const TensorType& type) { return {add_workspace(type.bytes()), type}; }

Tensor Trial::add_input(const TensorType& type, int most, float unit) {
  const Tensor input = add_tensor(type);
  fill_randomly(input, most, unit, RandomStream{memory_.size()}, stream());
  return input;
}

Tensor Trial::add_integers(const std::vector<std::int32_t>& values) {
  const Tensor tensor = add_tensor(i32({std::ssize(values)}));
  const PinnedBytes copy = allocate_pinned(tensor.type.bytes());
  std::memcpy(copy.get(), values.data(), tensor.type.bytes());
  cuda::check(cudaMemcpyAsync(tensor.data, copy.get(), tensor.type.bytes(), cudaMemcpyHostToDevice, stream()),
              "uploading");
  finish();
  return tensor;
}

std::byte* Trial::add_workspace(int64_t bytes) { return memory_.emplace_back(allocate_on_device(bytes)).get(); }

void Trial::add_call(Operands operands, std::function<void()> prepare, std::function<void()> complete) {
  calls_.push_back({std::move(operands), std::move(prepare), std::move(complete)});
}

void Trial::expect(const Tensor& result, std::vector<double> samples, double share, double floor) {
  const double allowed_error = share * (root_mean_square(samples) + floor);
  expectations_.push_back({result, std::move(samples), allowed_error});
}

std::vector<double> Trial::sample(const Tensor& result) {
  gather_samples(result, static_cast<float*>(samples_.data), stream());
  return sum_rows(samples_);
}

std::vector<double> Trial::sum_rows(const Tensor& matrix) const {
  const PinnedBytes copy = allocate_pinned(matrix.type.bytes());
  cuda::check(cudaMemcpyAsync(copy.get(), matrix.data, matrix.type.bytes(), cudaMemcpyDeviceToHost, stream()),
              "downloading");
  finish();
  const int64_t width = matrix.shape().back();
  const auto* row = reinterpret_cast<const float*>(copy.get());
  std::vector<double> sums(matrix.shape().rows());
  for (double& sum : sums) {
    sum = std::accumulate(row, row + width, 0.0);
    row += width;
  }
  return sums;
}

std::string Trial::check(const Engine& engine) {
  for (const auto& [operands, prepare, complete] : calls_) {
    // All bits set is a NaN, so an element that the engine leaves out cannot keep an earlier engine's value.
    for (const Expectation& expectation : expectations_) {
      const Tensor& result = expectation.result;
      cuda::check(cudaMemsetAsync(result.data, 0xFF, result.type.bytes(), stream()), "clearing memory");
    }
    prepare();
    engine(operands);
    finish();  // Loading a kernel or pinning memory would wait for an engine that hangs, and with no deadline.
    complete();
    for (const auto& [result, expected, allowed_error] : expectations_) {
      std::vector<double> errors = sample(result);
      std::ranges::transform(errors, expected, errors.begin(), std::minus{});
      const double error = root_mean_square(errors);
      if (!std::isfinite(error)) return "some are not finite";
      if (error > allowed_error) return fmt::format("{:.3g} times the allowed error", error / allowed_error);
    }
  }
  return {};
}

double Trial::time(const Engine& engine) const {
  const auto mean_of = [&](int runs) {
    const Event start = mark(stream(), /*timed=*/true);
    for (int run = 0; run < runs; ++run) engine(calls_.front().operands);
    const Event end = mark(stream(), /*timed=*/true);
    queue_.wait(end, patience_seconds_);
    return seconds_between(start, end) / runs;
  };
  // A long run is timed well enough by itself, and several under one deadline could pass for a hang.
  constexpr double kLongSeconds = 0.005;
  const double first = mean_of(1);
  return first > kLongSeconds ? first : mean_of(3);
}

void Trial::finish() const { queue_.wait(mark(stream()), patience_seconds_); }

}  // namespace lockstep::cuda
