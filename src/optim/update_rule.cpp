#include "lockstep/optim/update_rule.h"

namespace lockstep {

UpdateRule::UpdateRule(Keys& keys, const Usual& usual)
    : learning_rate(keys.real(
          {"learning_rate", "The schedule's peak. With `pretrained`, and no `prompts`, the default is a tenth",
           usual.learning_rate_text},
          usual.learning_rate)),
      weight_decay(keys.real({"weight_decay", "The decay of weights and embeddings. Gains and biases do not decay"},
                             usual.weight_decay)) {}

}  // namespace lockstep
