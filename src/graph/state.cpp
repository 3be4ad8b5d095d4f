#include "lockstep/graph/state.h"

#include <algorithm>

#include "lockstep/core/error.h"

namespace lockstep {

TensorType State::stored_type() const {
  if (!is_sharded()) return type;
  return {type.dtype, {1, round_up(ceil_div(type.shape.elements(), share.count), Share::kBlock)}};
}

ElementRange State::elements_of_share(int index) const {
  const int64_t all = logical_shape.elements();
  if (!is_sharded()) return {0, all};
  const int64_t length = stored_type().shape.elements();
  return {std::min(all, index * length), std::min(all, (index + 1) * length)};
}

const State& StateTable::declare(State state) {
  if (const State* known = find(state.name)) {
    if (known->type != state.type || known->kind != state.kind) {
      fail("{} is declared twice, as {} and as {}", state.name, to_string(known->type), to_string(state.type));
    }
    return *known;
  }
  if (state.is_sharded() && state.logical_shape.without_front() != state.type.shape.without_front()) {
    fail("{} is padded along an inner axis, and so cannot be sharded", state.name);
  }
  state.offset = bytes_;
  bytes_ += round_up(state.stored_type().bytes(), kTensorAlignment);
  index_.emplace(state.name, states_.size());
  return states_.emplace_back(std::move(state));
}

const State* StateTable::find(const std::string& name) const {
  const auto found = index_.find(name);
  return found == index_.end() ? nullptr : &states_[found->second];
}

int64_t StateTable::bytes_of(StateKind kind) const {
  int64_t bytes = 0;
  for (const State& state : states_)
    bytes += state.kind == kind ? round_up(state.stored_type().bytes(), kTensorAlignment) : 0;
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
