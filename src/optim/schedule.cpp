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

ScheduleConfig read_schedule(Keys& in, double peak_learning_rate) {
  using Type = ScheduleConfig::Type;
  ScheduleConfig schedule;
  schedule.type = in.choice_of(
      {"type",
       "The shape after the warm-up. `cosine` and `linear` reach the final rate just after the last step. `rsqrt` is "
       "the peak x sqrt(warm-up steps / step)"},
      {{"constant", Type::kConstant},
       {"cosine", Type::kCosine},
       {"linear", Type::kLinear},
       {"rsqrt", Type::kRsqrt},
       {"step", Type::kStep},
       {"warmup_stable_decay", Type::kWarmupStableDecay}},
      Type::kCosine);
  schedule.warmup_steps = in.optional_integer(
      {"warmup_steps", "The length of the warm-up", "a tenth of the run, at most 100; 0 for `constant`"},
      {.min = 0, .max = kMaxSteps});
  schedule.warmup_epochs = in.optional_real({"warmup_epochs", "That length in epochs, in place of `warmup_steps`"});
  in.refuse_both("warmup_steps", "warmup_epochs");
  schedule.final_learning_rate =
      in.real({"final_learning_rate", "The rate at the end, which is also a floor for `rsqrt` and `step`"}, 0);
  if (schedule.final_learning_rate > peak_learning_rate) {
    refuse("{} ({}) must not be above optimizer.learning_rate ({})", in.name("final_learning_rate"),
           schedule.final_learning_rate, peak_learning_rate);
  }
  if (schedule.type == Type::kStep) {
    schedule.milestones =
        in.reals({"milestones", "After each of these fractions of the run, the rate is multiplied by `factor`"},
                 {0.5, 0.75}, {.max = 1, .above_min = true, .below_max = true});
    schedule.factor =
        in.real({"factor", "What the rate is multiplied by at each milestone"}, 0.1, {.max = 1, .above_min = true});
  }
  if (schedule.type == Type::kWarmupStableDecay) {
    schedule.decay_fraction =
        in.real({"decay_fraction", "The last share of the run, over which the rate falls in a straight line"}, 0.2,
                {.max = 1, .above_min = true});
  }
  return schedule;
}

Schedule::Schedule(ScheduleConfig config, double peak_learning_rate, const RunLength& length,
                   const std::vector<int64_t>& samples)
    : config_(std::move(config)), peak_(peak_learning_rate) {
  const int64_t phases = std::min(std::ssize(samples), length.steps.value_or(std::ssize(samples)));
  phase_ends_.resize(phases);
  for (int64_t phase = 0, end = 0; phase < phases; ++phase) {
    end += length.steps ? ceil_div(*length.steps - phase, phases)
                        : std::max<int64_t>(
                              1, steps_of("train.epochs", length.epochs.value(), samples[phase], length.batch_size));
    phase_ends_[phase] = end;
  }
  if (config_.warmup_epochs) {
    warmup_steps_ = steps_of("schedule.warmup_epochs", *config_.warmup_epochs, samples.front(), length.batch_size);
  } else {
    const bool constant = config_.type == ScheduleConfig::Type::kConstant;
    warmup_steps_ = config_.warmup_steps.value_or(constant ? 0 : std::min<int64_t>(100, phase_ends_.front() / 10));
  }
}

int64_t Schedule::phase_of(int64_t step) const {
  return std::lower_bound(phase_ends_.begin(), phase_ends_.end() - 1, step) - phase_ends_.begin();
}

double Schedule::learning_rate(int64_t step) const {
  const int64_t phase = phase_of(step);
  const int64_t earlier_steps = phase > 0 ? phase_ends_[phase - 1] : 0;
  const int64_t steps = phase_ends_[phase] - earlier_steps;
  step -= earlier_steps;

  const auto ratio = [](int64_t part, int64_t whole) { return static_cast<double>(part) / static_cast<double>(whole); };
  if (step <= warmup_steps_) return peak_ * ratio(step, warmup_steps_);

  // As in PyTorch, a decay reaches its end just after the last step, so that no step has a rate of 0.
  const double progress = std::min(1.0, ratio(step - 1 - warmup_steps_, std::max<int64_t>(1, steps - warmup_steps_)));
  const double floor = config_.final_learning_rate;
  switch (config_.type) {
    case ScheduleConfig::Type::kConstant:
      break;
    case ScheduleConfig::Type::kCosine:
      return std::lerp(floor, peak_, (1 + std::cos(std::numbers::pi * progress)) / 2);
    case ScheduleConfig::Type::kLinear:
      return std::lerp(peak_, floor, progress);
    case ScheduleConfig::Type::kWarmupStableDecay: {
      const int64_t wanted = std::llround(config_.decay_fraction * static_cast<double>(steps));
      const int64_t decay_steps = std::max<int64_t>(1, std::min(wanted, steps - warmup_steps_));
      return std::lerp(floor, peak_, std::clamp(ratio(steps - (step - 1), decay_steps), 0.0, 1.0));
    }
    case ScheduleConfig::Type::kRsqrt:
      return std::max(floor, peak_ * std::sqrt(ratio(std::max<int64_t>(1, warmup_steps_), step)));
    case ScheduleConfig::Type::kStep: {
      const auto is_past = [&](double milestone) { return ratio(step - 1, steps) >= milestone; };
      return std::max(floor, peak_ * std::pow(config_.factor, std::ranges::count_if(config_.milestones, is_past)));
    }
  }
  return peak_;
}

}  // namespace lockstep
