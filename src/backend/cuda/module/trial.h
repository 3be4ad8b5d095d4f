#pragma once

#include <string>
#include <vector>

#include "backend/cuda/module/engine.h"
#include "backend/cuda/module/queue.h"

namespace lockstep::cuda {

double root_mean_square(const std::vector<double>& values);

/// A problem at its full size, on random inputs in memory of its own, with the right results at sampled places.
class Trial {
 public:
  /// Every wait ends in a failure after `patience_seconds`.
  Trial(const Queue& queue, double patience_seconds);

  cudaStream_t stream() const { return queue_.stream(); }

  /// Setting the trial up.
  /// @{
  Tensor add_tensor(const TensorType& type);
  /// A random tensor whose elements are multiples of `unit`, from -`most` to `most` of them.
  Tensor add_input(const TensorType& type, int most, float unit = 1);
  Tensor add_integers(const std::vector<std::int32_t>& values);
  std::byte* add_workspace(int64_t bytes);
  /// An engine must be right on each call's operands. `prepare` runs right before it, and `complete` right after.
  void add_call(
      Operands operands, std::function<void()> prepare = [] {}, std::function<void()> complete = [] {});
  /// Expects the `samples` in `result`. The error's root mean square may be `share` x (the samples' root mean square +
  /// `floor`).
  void expect(const Tensor& result, std::vector<double> samples, double share, double floor = 0);
  /// @}

  /// What a tensor holds at its sampled places, once the work so far is done.
  std::vector<double> sample(const Tensor& result);
  /// The sum of each row of an f32 matrix.
  std::vector<double> sum_rows(const Tensor& matrix) const;

  /// Runs the engine, and says how its results are wrong. Empty if they are right.
  std::string check(const Engine& engine);
  /// The seconds of one run.
  double time(const Engine& engine) const;
  /// Waits for the work so far. Fails if the device has faulted, or hangs.
  void finish() const;

 private:
  struct Call {
    Operands operands;
    std::function<void()> prepare;
    std::function<void()> complete;
  };

  struct Expectation {
    Tensor result;
    std::vector<double> samples;
    double allowed_error;
  };

  const Queue& queue_;
  double patience_seconds_;
  std::vector<DeviceBytes> memory_;
  Tensor samples_;
  std::vector<Call> calls_;
  std::vector<Expectation> expectations_;
};

}  // namespace lockstep::cuda
