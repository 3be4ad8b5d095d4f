// PyTorch's stochastic gradient descent, with momentum.

#include <algorithm>

#include "lockstep/core/error.h"
#include "lockstep/ops/update.h"
#include "lockstep/optim/update_rule.h"

namespace lockstep::rules::sgd {
namespace {

class Sgd final : public UpdateRule {
 public:
  Sgd(Keys& keys, const RuleContext& context)
      : UpdateRule(keys, {static_cast<double>(std::min<int64_t>(context.batch_size, 128)) /
                              (1280 * context.defaults.rate_divisor),
                          "0.1, and less in proportion below a batch of 128", 5e-4}),
        momentum_(read_momentum(keys, 0.9)),
        nesterov_(read_nesterov(keys, false)) {
    if (nesterov_ && momentum_ == 0) refuse("{} needs {} above 0", keys.name("nesterov"), keys.name("momentum"));
  }

  std::vector<std::string> slots() const override {
    if (momentum_ == 0) return {};
    return {"velocity"};
  }

  void apply(const ParameterUpdate& update) const override {
    update.emit(ops::Sgd{static_cast<float>(momentum_), nesterov_, update.weight_decay},
                update.slots.empty() ? Value{} : update.slots[0]);
  }

 private:
  double momentum_;
  bool nesterov_;
};

}  // namespace

RuleType type() { return RuleType::of<Sgd>("sgd"); }

}  // namespace lockstep::rules::sgd
