#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "lockstep/ops/update.h"
#include "lockstep/optim/update_rule.h"

namespace lockstep {

/// The default of Adam's learning rate, and its description.
UpdateRule::Usual usual_adam_rate(const RuleContext& context, double weight_decay);

struct UsualMoments {
  double beta2 = 0.999;
  const char* betas_text = "";
  double epsilon = 1e-8;
};

UsualMoments usual_adam_moments(const RuleContext& context);

/// Reads `betas` and `epsilon`.
ops::Adam read_adam_moments(Keys& keys, const UsualMoments& usual);

/// Adam (Kingma and Ba 2015). Its types differ in where the weight decay enters.
class AdamRule : public UpdateRule {
 public:
  enum class Decay : std::uint8_t { kInGradient, kDecoupled };

  AdamRule(Keys& keys, const RuleContext& context, Decay decay, double usual_weight_decay);
  /// AdamW as another rule's fallback.
  AdamRule(double learning_rate, double weight_decay, const ops::Adam& moments);

  std::vector<std::string> slots() const override { return {"moment1", "moment2"}; }
  bool counts_steps() const override { return true; }
  void apply(const ParameterUpdate& update) const override;

 private:
  Decay decay_;
  ops::Adam moments_;
};

}  // namespace lockstep
