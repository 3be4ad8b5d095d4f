#include "lockstep/decode/decoder.h"

#include <algorithm>
#include <cmath>

#include "lockstep/compile/simplify.h"
#include "lockstep/core/error.h"
#include "lockstep/models/language_model.h"
#include "lockstep/ops/decoding.h"
#include "lockstep/optim/optimizer.h"

namespace lockstep {
namespace {

const std::string kTokensState = "decoding.tokens";
const std::string kSequencesState = "decoding.sequences";
const std::string kPlacesState = "decoding.places";
const std::string kOwnersState = "decoding.owners";

constexpr int64_t kLongPrefillRows = 128;
constexpr int64_t kShortPrefillRows = 8;
/// From so many tokens on, the libraries' matrix products are faster in spite of the padding.
constexpr int64_t kLeastForLongPrefill = 40;

enum class PassKind : std::uint8_t { kLongPrefill, kShortPrefill, kStep };

DecodingPlan::Pass plan_pass(DecodingPlan& plan, const LanguageModelConfig& model, const Target& target, int64_t rows,
                             PassKind kind) {
  const DecodingOptions& options = plan.options;
  Builder builder{.states = plan.states, .precision = options.precision};
  const Scope scope(builder);
  const auto per_row = [&](const std::string& name) {
    const State& for_any_pass =
        plan.states.declare({.name = name, .type = i32({std::max(kLongPrefillRows, options.sequences)})});
    return scope.emit(StateRef{for_any_pass.offset, i32({1, rows})});
  };
  const nn::Decoding decoding{per_row(kSequencesState), per_row(kPlacesState),
                              scope.transfer(kOwnersState, i32({options.sequences, options.capacity}))};
  std::vector results{models::language_model(scope, per_row(kTokensState), model, decoding)};
  if (kind != PassKind::kStep) results.clear();
  for (Node& node : builder.graph.nodes) {
    if (kind != PassKind::kLongPrefill && node.op.as<ops::Linear>() != nullptr) node.op = Op(ops::LinearByRows{});
  }
  prune(builder.graph, results);
  fuse(builder.graph, results);
  return {rows, plan_memory(std::move(builder.graph), target, results)};
}

}  // namespace

DecodingPlan plan_decoding(const LanguageModelConfig& model, const Target& target, const DecodingOptions& options) {
  DecodingPlan plan{.options = options, .vocabulary = model.vocabulary.value()};
  if (options.capacity > kLeastForLongPrefill) {
    plan.long_prefill = plan_pass(plan, model, target, kLongPrefillRows, PassKind::kLongPrefill);
  }
  plan.short_prefill = plan_pass(plan, model, target, kShortPrefillRows, PassKind::kShortPrefill);
  plan.step = plan_pass(plan, model, target, options.sequences, PassKind::kStep);
  Builder rounding{.states = plan.states, .precision = options.precision};
  add_weight_rounding(Scope(rounding));
  plan.round_weights = plan_memory(std::move(rounding.graph), target);

  for (const Program* program :
       {&plan.long_prefill.program, &plan.short_prefill.program, &plan.step.program, &plan.round_weights}) {
    verify(*program, plan.states.bytes());
    plan.arena_bytes = std::max(plan.arena_bytes, program->arena_bytes);
  }
  return plan;
}

Decoder::Decoder(const DecodingPlan& plan, Backend& backend, const ReadWeight& read)
    : plan_(plan),
      executor_(backend, plan.states.bytes(), plan.arena_bytes),
      long_prefill_(executor_.load(plan.long_prefill.program)),
      short_prefill_(executor_.load(plan.short_prefill.program)),
      step_(executor_.load(plan.step.program)),
      lengths_(plan.options.sequences),
      owners_(plan.options.sequences * plan.options.capacity) {
  for (const State& state : plan.states) {
    if (state.kind != StateKind::kParameter) continue;
    const std::vector<float> weights = read(state.name, state.logical_shape);
    executor_.write(state, std::as_bytes(std::span(weights)));
  }
  const std::unique_ptr<Executable> round_weights = executor_.load(plan.round_weights);
  round_weights->run();
  backend.fence()();
}

void Decoder::begin(int64_t sequence, std::span<const Token> tokens) {
  lengths_[sequence] = 0;
  while (!tokens.empty()) {
    const bool is_long = std::ssize(tokens) >= kLeastForLongPrefill;
    std::vector<Row> rows((is_long ? plan_.long_prefill : plan_.short_prefill).rows);
    const std::size_t count = std::min(tokens.size(), rows.size());
    for (std::size_t row = 0; row < count; ++row) rows[row] = append(sequence, tokens[row]);
    run(is_long ? *long_prefill_ : *short_prefill_, rows);
    tokens = tokens.subspan(count);
  }
}

void Decoder::fork(std::span<const int64_t> parents) {
  const int64_t capacity = plan_.options.capacity;
  const std::vector<std::int32_t> lengths = lengths_;
  const std::vector<std::int32_t> owners = owners_;
  for (int64_t sequence = 0; sequence < sequences(); ++sequence) {
    lengths_[sequence] = lengths[parents[sequence]];
    std::copy_n(&owners[parents[sequence] * capacity], lengths_[sequence], &owners_[sequence * capacity]);
  }
}

void Decoder::step(std::span<const Token> tokens) {
  std::vector<Row> rows(sequences());
  for (int64_t sequence = 0; sequence < sequences(); ++sequence) {
    if (tokens[sequence] != kIdle) rows[sequence] = append(sequence, tokens[sequence]);
  }
  run(*step_, rows);
  logits_ = executor_.read_floats(plan_.step.program, 0);
  if (!std::ranges::all_of(logits_, [](float logit) { return std::isfinite(logit); })) {
    fail("the logits are not finite; the weights are damaged or have diverged");
  }
}

std::span<const float> Decoder::logits(int64_t sequence) const {
  return std::span(logits_).subspan(sequence * std::ssize(logits_) / sequences(), plan_.vocabulary);
}

Decoder::Row Decoder::append(int64_t sequence, Token token) {
  const Row row{token, static_cast<std::int32_t>(sequence), lengths_[sequence]++};
  if (row.place >= plan_.options.capacity) fail("a sequence has outgrown its cache of {} tokens", row.place);
  owners_[sequence * plan_.options.capacity + row.place] = row.sequence;
  return row;
}

void Decoder::run(Executable& executable, std::span<const Row> rows) {
  const auto send = [&](const std::string& name, const std::vector<std::int32_t>& values) {
    executor_.write(plan_.states.at(name), std::as_bytes(std::span(values)));
  };
  for (const auto& [name, member] :
       {std::pair{kTokensState, &Row::token}, {kSequencesState, &Row::sequence}, {kPlacesState, &Row::place}}) {
    std::vector<std::int32_t> values;
    for (const Row& row : rows) values.push_back(row.*member);
    send(name, values);
  }
  send(kOwnersState, owners_);
  executable.run();
}

}  // namespace lockstep
