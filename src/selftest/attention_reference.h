#pragma once

#include "lockstep/selftest/reference.h"

namespace lockstep::selftest {

/// ops::Attention in fp64. `kept` [N, heads, query, key] says which weights dropout keeps, and is empty without
/// dropout.
void reference_attention(Call& call, const std::vector<bool>& kept);

}  // namespace lockstep::selftest
