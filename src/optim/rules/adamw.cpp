// AdamW (Loshchilov and Hutter 2019), which shrinks the weights apart from the gradient.

#include "optim/adam_rule.h"

namespace lockstep::rules::adamw {
namespace {

class AdamW final : public AdamRule {
 public:
  AdamW(Keys& keys, const RuleContext& context)
      : AdamRule(keys, context, Decay::kDecoupled, /*usual_weight_decay=*/0.1) {}
};

}  // namespace

RuleType type() { return RuleType::of<AdamW>("adamw"); }

}  // namespace lockstep::rules::adamw
