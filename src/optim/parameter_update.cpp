// Lets update rules ignore whether their state is sharded, and in which precision it is stored.
#include <algorithm>

#include "lockstep/nn/batch.h"
#include "lockstep/ops/layout.h"
#include "lockstep/ops/shares.h"
#include "lockstep/ops/update.h"
#include "lockstep/ops/views.h"
#include "lockstep/optim/update_rule.h"
#include "optim/update.h"

namespace lockstep {

Value widened(const Scope& scope, Value x) {
  if (x.dtype() == DType::kF32) return x;
  const Value wide = scope.emit(ops::Slice{0, x.shape().elements(), DType::kF32}, ops::flatten(scope.emitter(), x));
  return scope.emit(ops::Reshape{x.shape()}, wide);
}

Value ParameterUpdate::whole(Value own) const {
  if (!parameter.is_sharded()) return own;
  return ops::gather(scope.emitter(), own, parameter.share, f32(parameter.type.shape));
}

Value ParameterUpdate::own_share(Value whole) const {
  if (!parameter.is_sharded()) return whole;
  return ops::own_share(scope.emitter(), whole, parameter.share, {whole.dtype(), weight.shape()});
}

Value ParameterUpdate::norm(Value own) const {
  Value blocks = scope.emit(ops::BlockNorms{}, own);
  if (parameter.is_sharded()) {
    const int64_t count = ceil_div(parameter.type.shape.elements(), ops::BlockNorms::kBlock);
    blocks = ops::gather(scope.emitter(), blocks, parameter.share, f32({count}));
  }
  return scope.emit(ops::Norm{}, blocks);
}

Value ParameterUpdate::add_in_f32(const Op& op, const std::vector<Value>& inputs) const {
  std::vector<Value> wide = inputs;
  for (Value& input : wide) {
    const bool is_state =
        input.id == weight.id || input.id == gradient.id || std::ranges::count(slots, input.id, &Value::id) > 0;
    if (is_state) input = widened(scope, input);
  }
  const std::vector<Value> outputs = scope.builder().graph.add(scope.path(), op, wide);
  for (const Alias& alias : op.aliases()) {
    const bool was_widened = alias.input < std::ssize(inputs) && wide[alias.input].id != inputs[alias.input].id;
    if (was_widened) round_into(inputs[alias.input], outputs[alias.output]);
  }
  return outputs.front();
}

void ParameterUpdate::set_weight(Value whole) const {
  if (weight.dtype() == DType::kBF16) return round_into(weight, own_share(whole));
  scope.emit(ops::CopyInto{}, weight, own_share(whole));
}

// The random numbers depend on the tensor, the step and the element, and so are the same on all replicas.
void ParameterUpdate::round_into(Value state, Value exact) const {
  const auto slot = std::ranges::find(slots, state.id, &Value::id);
  const Scope stream = scope / (slot == slots.end() ? "weight" : "slot" + std::to_string(slot - slots.begin()));
  scope.emit(ops::RoundInto{stream.random(), first_element}, state, exact, nn::step_position(scope));
}

}  // namespace lockstep
