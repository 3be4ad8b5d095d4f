#include "lockstep/graph/state.h"

#include "lockstep/core/error.h"

namespace lockstep {

const State& StateTable::declare(State state) {
  if (const State* known = find(state.name)) {
    if (known->type != state.type || known->kind != state.kind) {
      fail("{} is declared twice, as {} and as {}", state.name, to_string(known->type), to_string(state.type));
    }
    return *known;
  }
  state.offset = bytes_;
  bytes_ += round_up(state.type.bytes(), kTensorAlignment);
  index_.emplace(state.name, states_.size());
  return states_.emplace_back(std::move(state));
}

const State* StateTable::find(const std::string& name) const {
  const auto found = index_.find(name);
  return found == index_.end() ? nullptr : &states_[found->second];
}

int64_t StateTable::bytes_of(StateKind kind) const {
  int64_t bytes = 0;
  for (const State& state : states_) bytes += state.kind == kind ? round_up(state.type.bytes(), kTensorAlignment) : 0;
  return bytes;
}

const State& StateTable::at(const std::string& name) const {
  const State* state = find(name);
  if (state == nullptr) fail("no state is named {}", name);
  return *state;
}

const State& StateTable::evaluated(const std::string& name) const {
  const State* average = find(average_name(name));
  return average != nullptr ? *average : at(name);
}

}  // namespace lockstep
