#pragma once

#include "lockstep/config/config.h"
#include "lockstep/keys/keys.h"

namespace lockstep {

/// Reads the keys of `model` that every family has, and that say which parameters train and how they are stored. Sets
/// config.freeze. `config` must already have its family, its model and `pretrained`.
ParameterPolicy read_parameter_policy(Keys& in, Config& config);

}  // namespace lockstep
