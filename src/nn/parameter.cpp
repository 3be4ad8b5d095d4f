#include "lockstep/nn/parameter.h"

namespace lockstep::nn {

Value parameter(const Scope& scope, const Parameter& parameter) {
  Builder& builder = scope.builder();
  const Shape stored = parameter.storage_shape.value_or(parameter.shape);
  const DType used = is_matrix(parameter.role) && !parameter.in_f32 ? scope.precision() : DType::kF32;
  const State& master = builder.states.declare({.name = scope.path(),
                                                .kind = StateKind::kParameter,
                                                .type = {builder.policy.stored_type(scope.path(), used), stored},
                                                .logical_shape = parameter.shape,
                                                .init = parameter.init,
                                                .role = parameter.role,
                                                .trainable = builder.policy.trains(scope.path()),
                                                .traits = parameter.traits});
  for (const ParameterUse& use : builder.parameters) {
    if (use.master == &master) return use.value;
  }

  const Value value =
      used == master.type.dtype
          ? scope.read(master)
          : scope.state({.name = working_name(master.name), .kind = StateKind::kWorking, .type = {used, stored}});
  builder.parameters.push_back({&master, value});
  return value;
}

}  // namespace lockstep::nn
