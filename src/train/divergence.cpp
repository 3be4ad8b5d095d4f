#include "train/divergence.h"

#include "lockstep/core/log.h"

namespace lockstep {

Divergence::Divergence(int64_t step, const std::string& evidence, DType precision)
    : SharedError(
          ExitStatus::kFailed,
          fmt::format("step {}: training diverged: {}; lower optimizer.learning_rate, or set optimizer.clip_norm{}",
                      step, evidence,
                      precision == DType::kF16
                          ? ". If the model's activations exceed the range of f16, use --precision f32"
                          : "")) {}

void check_divergence(Replica& replica, const StepOutcome& outcome, int64_t step, int64_t total_steps) {
  constexpr int64_t kMaxSkipsInARow = 5;
  if (outcome.empty) return log::warn("step {} has no sample that can be read", step);
  if (outcome.skips_in_a_row == 0) return;
  if (outcome.skips_in_a_row < kMaxSkipsInARow && step < total_steps)
    return log::warn("step {} was skipped: its loss or gradient is not finite", step);
  std::string evidence =
      fmt::format("the loss or gradient has not been finite since step {}", step - outcome.skips_in_a_row + 1);
  if (const auto layer = replica.find_non_finite_layer()) evidence += ", first in " + *layer;
  throw Divergence(step, evidence, replica.plan().options.precision);
}

}  // namespace lockstep
