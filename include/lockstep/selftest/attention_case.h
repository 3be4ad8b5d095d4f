#pragma once

#include <vector>

#include "lockstep/device/backend.h"
#include "lockstep/ops/attention.h"
#include "lockstep/selftest/cases.h"

namespace lockstep::selftest {

/// The shapes and the optional inputs of one call of ops::Attention.
struct AttentionCase {
  ops::AttentionOptions options;
  int64_t samples = 1;
  int64_t queries = 1;
  int64_t depth = 1;
  bool apart = false;  ///< The queries, keys and values are three tensors, not a packed one.
  int64_t keys = queries;
  std::vector<double> lengths;  ///< One for each sample, or empty for no padding.
  int64_t rounds = 0;           ///< If not 0, the tokens are sorted by random hash buckets so many times.
  bool has_edges = false;
  double deviation = 1;
  std::vector<double> positions{3, 0x1p33, 4};  ///< The samples' positions in the data stream, for dropout.

  void operator()(Example& example) const;

  /// Which attention weights a backend's dropout keeps, as [N, heads, query, key]. A key that the query does not see
  /// counts as dropped.
  std::vector<bool> recover_mask(Backend& backend, DType precision) const;
  /// Fails unless the mask drops the right share of the weights, within 5 standard deviations. The references,
  /// whose attention must drop nothing, tell which weights there are.
  void check_drop_rate(const std::vector<bool>& kept, const References& keeping_all) const;
};

/// The case as the table has it: with the allowance for its roundings, and a reference that takes the backend's mask.
Case case_of(std::string name, AttentionCase attention, Tolerance tolerance = {});

}  // namespace lockstep::selftest
