#include "lockstep/optim/schedule.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "lockstep/core/error.h"

namespace lockstep {
namespace {

/// The steps that it takes to see that many epochs' worth of samples.
int64_t steps_of(const char* key, double epochs, int64_t samples_per_epoch, int64_t batch_size) {
  const double samples = std::round(epochs * static_cast<double>(samples_per_epoch));
  if (samples > 0x1p60) refuse("{} ({}) comes to more samples than can be counted; lower it", key, epochs);
  return ceil_div(static_cast<int64_t>(samples), batch_size);
}

}  // namespace

Schedule::Schedule(const Config& config, int64_t samples_per_epoch)
    : config_(config.schedule), peak_(config.optimizer.learning_rate) {
  const TrainConfig& train = config.train;
  total_steps_ =
      train.steps
          ? *train.steps
          : std::max<int64_t>(1, steps_of("train.epochs", train.epochs.value(), samples_per_epoch, train.batch_size));
  if (config_.warmup_epochs) {
    warmup_steps_ = steps_of("schedule.warmup_epochs", *config_.warmup_epochs, samples_per_epoch, train.batch_size);
  } else {
    const bool constant = config_.type == ScheduleConfig::Type::kConstant;
    warmup_steps_ = config_.warmup_steps.value_or(constant ? 0 : std::min<int64_t>(100, total_steps_ / 10));
  }
}

double Schedule::learning_rate(int64_t step) const {
  const auto ratio = [](int64_t part, int64_t whole) { return static_cast<double>(part) / static_cast<double>(whole); };
  if (step <= warmup_steps_) return peak_ * ratio(step, warmup_steps_);

  // As in PyTorch, a decay reaches its end just after the last step, so that no step has a rate of 0.
  const double progress =
      std::min(1.0, ratio(step - 1 - warmup_steps_, std::max<int64_t>(1, total_steps_ - warmup_steps_)));
  const double floor = config_.final_learning_rate;
  switch (config_.type) {
    case ScheduleConfig::Type::kConstant:
      break;
    case ScheduleConfig::Type::kCosine:
      return std::lerp(floor, peak_, (1 + std::cos(std::numbers::pi * progress)) / 2);
    case ScheduleConfig::Type::kLinear:
      return std::lerp(peak_, floor, progress);
    case ScheduleConfig::Type::kWarmupStableDecay: {
      const int64_t wanted = std::llround(config_.decay_fraction * static_cast<double>(total_steps_));
      const int64_t decay_steps = std::max<int64_t>(1, std::min(wanted, total_steps_ - warmup_steps_));
      return std::lerp(floor, peak_, std::clamp(ratio(total_steps_ - (step - 1), decay_steps), 0.0, 1.0));
    }
    case ScheduleConfig::Type::kRsqrt:
      return std::max(floor, peak_ * std::sqrt(ratio(std::max<int64_t>(1, warmup_steps_), step)));
    case ScheduleConfig::Type::kStep: {
      const auto is_past = [&](double milestone) { return ratio(step - 1, total_steps_) >= milestone; };
      return std::max(floor, peak_ * std::pow(config_.factor, std::ranges::count_if(config_.milestones, is_past)));
    }
  }
  return peak_;
}

}  // namespace lockstep
