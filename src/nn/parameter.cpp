#include "lockstep/nn/parameter.h"

#include "lockstep/nn/slicing.h"

namespace lockstep::nn {
namespace {

Value read_parameter(const Scope& scope, const State& master, DType dtype) {
  const State& source = scope.training() ? master : scope.builder().states.evaluated(master.name);
  if (source.is_sharded()) return scope.emit(ShardedRef{&source, dtype});
  if (dtype == source.type.dtype) return scope.read(source);
  // An average has no working copy, since evaluation is rare and the rounding is quick.
  if (source.kind == StateKind::kAverage) return cast(scope, scope.read(source), dtype);
  return scope.state(
      {.name = working_name(master.name), .kind = StateKind::kWorking, .type = {dtype, master.type.shape}});
}

}  // namespace

Value parameter(const Scope& scope, const Parameter& parameter) {
  Builder& builder = scope.builder();
  const Shape stored = parameter.storage_shape.value_or(parameter.shape);
  const bool is_large = is_matrix(parameter.role) && !parameter.in_f32;
  const DType used = is_large ? scope.precision() : DType::kF32;
  const State& master = builder.states.declare({.name = scope.path(),
                                                .kind = StateKind::kParameter,
                                                .type = {builder.policy.stored_type(scope.path(), used), stored},
                                                .logical_shape = parameter.shape,
                                                .init = parameter.init,
                                                .role = parameter.role,
                                                .trainable = builder.policy.trains(scope.path()),
                                                .traits = parameter.traits,
                                                .depth = builder.depth,
                                                .share = is_large ? builder.policy.share_of(scope.path()) : Share{}});
  for (const ParameterUse& use : builder.parameters) {
    if (use.master == &master) return use.value;
  }

  const Value value = read_parameter(scope, master, used);
  builder.parameters.push_back({&master, value});
  return value;
}

}  // namespace lockstep::nn
