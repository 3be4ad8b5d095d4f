#include "train/verdict.h"

#include "lockstep/core/log.h"

namespace lockstep {

void Verdict::note_start(Record metrics, bool has_fitted_head) {
  start_ = std::move(metrics);
  has_fitted_head_ = has_fitted_head;
}

void Verdict::note_result(Record metrics, std::vector<ClassTally> tallies) {
  result_ = std::move(metrics);
  tallies_ = std::move(tallies);
}

void Verdict::warn() const {
  if (is_worse_than_at_start()) {
    log::warn(
        "training has raised the held-out loss from the pretrained model's {:.4g} to {:.4g}; lower "
        "optimizer.learning_rate, or train for fewer steps",
        start_->number("loss"), result_->number("loss"));
  }
  warn_of_unpredicted_classes(task_, tallies_);
}

bool Verdict::is_worse_than_at_start() const {
  if (!start_ || !result_) return false;
  const auto change_of = [&](const char* name) { return result_->number(name) - start_->number(name); };
  // A classifier that grows more confident may raise its loss, and yet be right as often.
  return change_of("loss") > 0 && (!has_fitted_head_ || change_of("balanced_accuracy") < 0);
}

}  // namespace lockstep
