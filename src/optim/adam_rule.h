#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "lockstep/optim/update_rule.h"

namespace lockstep {

/// Adam (Kingma and Ba 2015). Its types differ in where the weight decay enters.
class AdamRule : public UpdateRule {
 public:
  enum class Decay : std::uint8_t { kInGradient, kDecoupled };

  AdamRule(Keys& keys, const RuleContext& context, Decay decay, double usual_weight_decay);

  std::vector<std::string> slots() const override { return {"moment1", "moment2"}; }
  void apply(const ParameterUpdate& update) const override;

 private:
  Decay decay_;
  std::vector<double> betas_;
  double epsilon_;
};

}  // namespace lockstep
