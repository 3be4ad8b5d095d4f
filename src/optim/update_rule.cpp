#include "lockstep/optim/update_rule.h"

namespace lockstep {

UpdateRule::UpdateRule(Keys& keys, const Usual& usual)
    : learning_rate(keys.real(
          {"learning_rate", "The schedule's peak. With `pretrained`, and no `prompts`, the default is a tenth",
           usual.learning_rate_text},
          usual.learning_rate)),
      weight_decay(keys.real({"weight_decay", "The decay of weights and embeddings. Gains and biases do not decay"},
                             usual.weight_decay)) {}

double read_momentum(Keys& keys, double usual) {
  return keys.real({"momentum", "The share of the velocity that each step keeps"}, usual, kFraction);
}

bool read_nesterov(Keys& keys, bool usual) {
  return keys.flag({"nesterov", "Whether the momentum is Nesterov's"}, usual);
}

}  // namespace lockstep
