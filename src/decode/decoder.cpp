#include "lockstep/decode/decoder.h"

#include <algorithm>
#include <cmath>

#include "lockstep/core/error.h"
#include "lockstep/formats/checksum.h"

namespace lockstep {

Decoder::Decoder(const DecodingPlan& plan, Backend& backend)
    : plan_(plan),
      backend_(backend),
      executor_(backend, plan.states.bytes(), plan.arena_bytes),
      step_(executor_.load(plan.step.program)),
      lengths_(plan.options.sequences),
      owners_(plan.options.sequences * plan.options.capacity),
      source_ends_(plan.options.sequences) {
  for (const DecodingPlan::Pass& pass : plan.prefills) prefills_.push_back(executor_.load(pass.program));
  if (plan.translates()) {
    std::vector<std::int32_t> owners;  // A source is never forked: each sequence owns its own.
    for (std::int32_t sequence = 0; sequence < plan.options.sequences; ++sequence)
      owners.insert(owners.end(), plan.options.source_capacity, sequence);
    send(kSourcePositions.owners, owners);
  }
}

void Decoder::load(const ReadWeight& read) {
  for (const State& state : plan_.states) {
    if (state.kind == StateKind::kParameter) executor_.write_floats(state, read(state));
  }
  backend_.fence()();
}

void Decoder::begin(int64_t sequence, std::span<const Token> tokens) { continue_after(sequence, 0, tokens); }

void Decoder::continue_after(int64_t sequence, int64_t kept, std::span<const Token> tokens) {
  const bool is_source = plan_.translates();
  if (is_source && std::ssize(tokens) > plan_.options.source_capacity) fail("a source is longer than its cache");
  lengths_[sequence] = static_cast<std::int32_t>(kept);
  source_ends_[sequence] = {static_cast<std::int32_t>(sequence), -1};

  while (!tokens.empty()) {
    std::size_t pass = plan_.prefills.size() - 1;
    while (plan_.prefills[pass].least_tokens > std::ssize(tokens)) --pass;
    std::vector<Token> ids(plan_.prefills[pass].rows, kIdle);
    std::vector<Position> rows(ids.size());
    const std::size_t count = std::min(tokens.size(), rows.size());
    for (std::size_t row = 0; row < count; ++row) {
      ids[row] = tokens[row];
      rows[row] =
          is_source ? Position{source_ends_[sequence].sequence, ++source_ends_[sequence].position} : append(sequence);
    }
    send(kDecodedTokens, ids);
    send(is_source ? kSourcePositions : kOwnPositions, rows);
    if (!is_source) send(kOwnPositions.owners, owners_);
    prefills_[pass]->run();
    tokens = tokens.subspan(count);
  }
}

void Decoder::fork(std::span<const int64_t> parents) {
  const int64_t capacity = plan_.options.capacity;
  const std::vector<std::int32_t> lengths = lengths_;
  const std::vector<std::int32_t> owners = owners_;
  const std::vector<Position> source_ends = source_ends_;
  for (int64_t sequence = 0; sequence < sequences(); ++sequence) {
    lengths_[sequence] = lengths[parents[sequence]];
    source_ends_[sequence] = source_ends[parents[sequence]];
    std::copy_n(&owners[parents[sequence] * capacity], lengths_[sequence], &owners_[sequence * capacity]);
  }
}

void Decoder::step(std::span<const Token> tokens) {
  std::vector<Position> rows(sequences());
  std::vector<Position> sources(sequences());
  for (int64_t sequence = 0; sequence < sequences(); ++sequence) {
    if (tokens[sequence] == kIdle) continue;
    rows[sequence] = append(sequence);
    sources[sequence] = source_ends_[sequence];
  }
  send(kDecodedTokens, tokens);
  send(kOwnPositions, rows);
  send(kOwnPositions.owners, owners_);
  if (plan_.translates()) send(kSourcePositions, sources);
  step_->run();

  logits_ = executor_.read_floats(plan_.step.program, 0);
  if (!all_finite(logits_)) {
    fail("the logits are not finite; the weights are damaged or have diverged");
  }
}

std::span<const float> Decoder::logits(int64_t sequence) const {
  return std::span(logits_).subspan(sequence * std::ssize(logits_) / sequences(), plan_.vocabulary);
}

Decoder::Position Decoder::append(int64_t sequence) {
  const Position row{static_cast<std::int32_t>(sequence), lengths_[sequence]++};
  if (row.position >= plan_.options.capacity) fail("a sequence has outgrown its cache of {} tokens", row.position);
  owners_[sequence * plan_.options.capacity + row.position] = row.sequence;
  return row;
}

void Decoder::send(const std::string& name, std::span<const std::int32_t> values) {
  executor_.write(plan_.states.at(name), std::as_bytes(values));
}

void Decoder::send(const PositionStates& names, std::span<const Position> rows) {
  for (const auto& [name, member] :
       {std::pair{names.sequences, &Position::sequence}, {names.positions, &Position::position}}) {
    std::vector<std::int32_t> values;
    for (const Position& row : rows) values.push_back(row.*member);
    send(name, values);
  }
}

}  // namespace lockstep
