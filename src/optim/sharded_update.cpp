#include <algorithm>

#include "lockstep/ops/layout.h"
#include "lockstep/ops/reduction.h"
#include "lockstep/ops/update.h"
#include "optim/update.h"

namespace lockstep {
namespace {

constexpr int64_t kFloatBytes = size_of(DType::kF32);

StateRef share_of(const StateRef& bucket, const Sharding& sharding) {
  const int64_t count = bucket.type.shape.elements() / sharding.ranks;
  return {bucket.offset + sharding.rank * count * kFloatBytes, f32({count})};
}

/// The norm of every block of the gradients. Each comes from one rank, and the blocks do not depend on the ranks, so
/// neither do the bits of the whole norm.
Value gather_block_norms(const Scope& scope, const StateRef& gradients, const Sharding& sharding) {
  constexpr int64_t kBlockBytes = ops::BlockNorms::kBlock * kFloatBytes;
  const int64_t blocks = ceil_div(gradients.type.bytes(), kBlockBytes);
  Value all;
  for (const StateRef& bucket : sharding.buckets) {
    const StateRef share = share_of(bucket, sharding);
    const Value norms = scope.emit(ops::BlockNorms{}, scope.emit(share));
    all = scope.emit(ops::Slice{-(share.offset - gradients.offset) / kBlockBytes, blocks}, norms, all);
  }
  return scope.emit(ops::AllReduceWait{}, scope.emit(ops::AllReduceStart{}, all));
}

/// Updates the elements of a parameter whose gradients lie in `share`.
void update_share(const Scope& scope, const State& parameter, const StateRef& share, StepUpdate& step) {
  StateTable& states = scope.builder().states;
  const State& gradient = states.at(gradient_name(parameter.name));
  const int64_t begin = std::max<int64_t>(0, share.offset - gradient.offset);
  const int64_t end = std::min(gradient.type.bytes(), share.offset + share.type.bytes() - gradient.offset);
  if (begin >= end) return;

  const TensorType type = f32({(end - begin) / kFloatBytes});
  const auto part_of = [&](const State& state) { return scope.emit(StateRef{state.offset + begin, type}); };
  const auto slot = [&](const std::string& name) {
    return scope.state({.name = name + "." + std::to_string(begin),
                        .kind = StateKind::kOptimizer,
                        .type = type,
                        .part_of = name,
                        .part_offset = begin});
  };
  step.apply_rule(parameter, {part_of(parameter), {}, part_of(gradient), slot});
  const Value target = part_of(gradient);
  (scope / parameter.name).emit(ops::CopyInto{}, target, part_of(parameter));
}

/// So that a rank that holds no part of a tensor still knows of it.
void declare_whole_slots(const Scope& scope, const UpdateRule& rule, const State& parameter) {
  for (const std::string& slot : rule.slots()) {
    scope.builder().states.sharded[(scope / parameter.name / slot).path()] = parameter.logical_type();
  }
}

}  // namespace

Value add_sharded_update(const Scope& scope, const OptimizerConfig& config, std::span<const State* const> parameters,
                         const StepTotals& totals, const Sharding& sharding) {
  const StateTable& states = scope.builder().states;
  const Scope exchange = scope / "all_reduce";
  const Value norm_terms =
      sharding.has_all_sums ? scope.emit(totals.gradients) : gather_block_norms(exchange, totals.gradients, sharding);
  StepUpdate step(scope, config, parameters, norm_terms, totals);
  for (const State* parameter : parameters) {
    declare_whole_slots(scope, step.rule_of(*parameter), *parameter);
    const State& gradient = states.at(gradient_name(parameter->name));
    // From the bucket in which the gradient begins.
    for (auto bucket = std::ranges::upper_bound(sharding.buckets, gradient.offset, {}, &StateRef::offset) - 1;
         bucket != sharding.buckets.end() && bucket->offset < gradient.offset + gradient.type.bytes(); ++bucket) {
      update_share(scope, *parameter, share_of(*bucket, sharding), step);
    }
  }

  std::vector<Value> sent;
  sent.reserve(sharding.buckets.size());
  for (const StateRef& bucket : sharding.buckets) {
    sent.push_back(exchange.emit(ops::AllReduceStart{ops::Collective::kAllGather}, exchange.emit(bucket)));
  }
  for (const Value& bucket : sent) exchange.emit(ops::AllReduceWait{}, bucket);
  for (const State* parameter : parameters) {
    const Value gathered = scope.read(states.at(gradient_name(parameter->name)));
    for (const State* copy : {parameter, states.find(working_name(parameter->name))}) {
      if (copy != nullptr) (scope / parameter->name).emit(ops::CopyInto{}, scope.read(*copy), gathered);
    }
  }
  return step.control();
}

}  // namespace lockstep
