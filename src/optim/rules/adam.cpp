// PyTorch's Adam, which adds the weight decay to the gradient.

#include "optim/adam_rule.h"

namespace lockstep::rules::adam {
namespace {

class Adam final : public AdamRule {
 public:
  Adam(Keys& keys, const RuleContext& context)
      : AdamRule(keys, context, Decay::kInGradient, /*usual_weight_decay=*/0) {}
};

}  // namespace

RuleType type() { return RuleType::of<Adam>("adam"); }

}  // namespace lockstep::rules::adam
