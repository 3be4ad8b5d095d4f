#pragma once

#include <vector>

#include "lockstep/device/backend.h"
#include "lockstep/ops/attention.h"

namespace lockstep::selftest {

/// Which attention weights a backend's dropout keeps, as [N, heads, query, key], for samples at the given `positions`.
/// A key that the query may not see counts as dropped.
std::vector<bool> recover_attention_mask(Backend& backend, const ops::AttentionOptions& options, const TensorType& qkv,
                                         const std::vector<double>& positions);

}  // namespace lockstep::selftest
