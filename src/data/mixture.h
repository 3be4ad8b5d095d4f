#pragma once

#include <vector>

#include "lockstep/data/dataset.h"

namespace lockstep {

/// Makes `data.train` a mix of the parts, whose weights become shares that add up to 1. Refuses a part with no sample.
void train_on_mix(std::vector<MixPart> parts, Data& data);

}  // namespace lockstep
