#include "lockstep/decode/decoding_plan.h"

#include <algorithm>
#include <bit>

#include "lockstep/compile/simplify.h"
#include "lockstep/core/error.h"
#include "lockstep/ops/decoding.h"

namespace lockstep {
namespace {

constexpr int64_t kLongPrefillRows = 128;
constexpr int64_t kShortPrefillRows = 8;
/// From this many tokens on, the libraries' matrix products are faster despite the padding.
constexpr int64_t kLeastForLongPrefill = 40;

enum class PassKind : std::uint8_t { kLongPrefill, kShortPrefill, kSource, kStep };

DecodingPlan::Pass plan_pass(DecodingPlan& plan, const TextModel& model, const Target& target, PassKind kind,
                             int64_t rows, int64_t least_tokens = 1) {
  const DecodingOptions& options = plan.options;
  Builder builder{.states = plan.states,
                  .precision = options.precision,
                  .seed = options.seed,
                  .policy = model.policy.for_inference()};
  const Scope scope(builder);
  const auto per_row = [&](const std::string& name) {
    const int64_t most_rows = std::max({kLongPrefillRows, options.sequences, 2 * options.source_capacity});
    return scope.transfer_part(name, i32({most_rows}), {1, rows});
  };
  const auto places = [&](const PositionStates& names, int64_t capacity) {
    return nn::Decoding{per_row(names.sequences), per_row(names.positions),
                        scope.transfer(names.owners, i32({options.sequences, capacity}))};
  };

  const Value tokens = per_row(kDecodedTokens);
  std::vector<Value> results;
  if (kind == PassKind::kSource) {
    model.as<Translator>()->remember_source(scope, tokens, places(kSourcePositions, options.source_capacity));
  } else {
    const nn::Decoding own = places(kOwnPositions, options.capacity);
    const nn::Readout readout = plan.translates()
                                    ? model.as<Translator>()->continue_target(
                                          scope, tokens, own, places(kSourcePositions, options.source_capacity))
                                    : model.as<TextDecoder>()->forward(scope, {tokens, own});
    if (kind == PassKind::kStep) results = {readout.logits(scope)};
  }

  const bool by_rows = kind == PassKind::kShortPrefill || kind == PassKind::kStep;
  for (Node& node : builder.graph.nodes) {
    if (by_rows && node.op.as<ops::Linear>() != nullptr) node.op = Op(ops::LinearByRows{});
  }
  prune(builder.graph, results);
  fuse(builder.graph, results);
  return {rows, least_tokens, plan_memory(std::move(builder.graph), target, results)};
}

}  // namespace

Graphs DecodingPlan::graphs() const {
  Graphs all{&step.program.graph};
  for (const Pass& prefill : prefills) all.push_back(&prefill.program.graph);
  return all;
}

std::vector<MemoryItem> DecodingPlan::itemize_memory(const Target& target) const {
  int64_t largest = 0;
  for (const State& state : states) {
    if (state.kind == StateKind::kParameter) largest = std::max(largest, state.logical_shape.elements());
  }
  // For a moment, the host holds the largest weight both as the file has it and in f32.
  const int64_t loading = target.has_own_memory() ? 0 : largest * (size_of(DType::kF32) + size_of(DType::kBF16));
  const int64_t parameters = states.bytes_of(StateKind::kParameter);
  const int64_t cache = states.bytes_of(StateKind::kCache);
  return {{"parameters", parameters},
          {"cache", cache},
          {"activations", memory_bytes() - parameters - cache},
          {"loading", loading},
          {"reserve", target.reserve_bytes()}};
}

DecodingPlan plan_decoding(const TextModel& model, const Target& target, const DecodingOptions& options) {
  DecodingPlan plan{.options = options, .vocabulary = model.vocabulary.value()};
  if (plan.translates()) {
    for (int64_t rows = 16, least = 1; least <= options.source_capacity; least = rows + 1, rows *= 2) {
      plan.prefills.push_back(plan_pass(plan, model, target, PassKind::kSource, rows, least));
    }
  } else {
    plan.prefills.push_back(plan_pass(plan, model, target, PassKind::kShortPrefill, kShortPrefillRows));
    if (options.capacity > kLeastForLongPrefill) {
      plan.prefills.push_back(
          plan_pass(plan, model, target, PassKind::kLongPrefill, kLongPrefillRows, kLeastForLongPrefill));
    }
  }
  plan.step = plan_pass(plan, model, target, PassKind::kStep, options.sequences);

  std::vector<const Program*> programs{&plan.step.program};
  for (const DecodingPlan::Pass& pass : plan.prefills) programs.push_back(&pass.program);
  for (const Program* program : programs) {
    verify(*program, plan.states.bytes());
    plan.arena_bytes = std::max(plan.arena_bytes, program->arena_bytes);
  }
  return plan;
}

}  // namespace lockstep
