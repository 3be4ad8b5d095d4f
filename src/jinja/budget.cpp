#include "jinja/budget.h"

#include "lockstep/core/error.h"
#include "lockstep/core/units.h"

namespace lockstep::jinja {
namespace {

thread_local Budget* current_budget = nullptr;

}  // namespace

Budget::Budget(int64_t steps, int64_t bytes) : step_limit_(steps), byte_limit_(bytes) { current_budget = this; }

Budget::~Budget() { current_budget = nullptr; }

void Budget::spend(int64_t steps) {
  Budget& budget = *current_budget;
  budget.steps_ += steps;
  if (budget.steps_ > budget.step_limit_)
    refuse("the template takes more than {} steps, the limit for this input", format_count(budget.step_limit_));
}

void Budget::hold(int64_t bytes) {
  Budget& budget = *current_budget;
  if (bytes > budget.byte_limit_ - budget.bytes_) {
    refuse("the template's output and values take more than {}, the limit for this input",
           format_bytes(budget.byte_limit_));
  }
  budget.bytes_ += bytes;
}

void Budget::release(int64_t bytes) noexcept { current_budget->bytes_ -= bytes; }

void Level::check(int depth, int limit, const char* what) {
  if (depth > limit) refuse("{} are nested more than {} deep", what, limit);
}

}  // namespace lockstep::jinja
