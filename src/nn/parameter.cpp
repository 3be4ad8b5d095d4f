#include "lockstep/nn/parameter.h"

#include "lockstep/nn/slicing.h"
#include "lockstep/ops/quantized.h"

namespace lockstep::nn {
namespace {

Value read_parameter(const Scope& scope, const State& master, DType dtype) {
  const State& source = scope.training() ? master : scope.builder().states.evaluated(master.name);
  if (source.is_nf4()) return scope.emit(ops::FromNf4{{dtype, source.logical_shape}}, scope.read(source));
  if (source.is_sharded()) return scope.emit(ShardedRef{&source, dtype});
  if (dtype == source.type.dtype) return scope.read(source);
  // An average has no working copy, since evaluation is rare and the rounding is quick.
  if (source.kind == StateKind::kAverage) return cast(scope, scope.read(source), dtype);
  return scope.state(
      {.name = working_name(master.name), .kind = StateKind::kWorking, .type = {dtype, master.type.shape}});
}

State state_of(const Scope& scope, const Parameter& parameter, bool is_large, DType used) {
  const ParameterPolicy& policy = scope.builder().policy;
  const std::string& name = scope.path();
  const Traits& traits = parameter.traits;
  // A classifier's head and a pool of prompts may be new, so the pretrained model cannot be relied on for them.
  const bool may_be_new = traits.is_adapter || (traits.is_head && !traits.has_token_rows);
  const bool is_nf4 = policy.quantizes && parameter.may_be_quantized && !policy.is_learned(name);
  return {.name = name,
          .kind = StateKind::kParameter,
          .type = is_nf4
                      ? ops::nf4_blocks(parameter.shape.elements())
                      : TensorType{policy.stored_type(name, used), parameter.storage_shape.value_or(parameter.shape)},
          .logical_shape = parameter.shape,
          .init = parameter.init,
          .role = parameter.role,
          .trainable = policy.trains(name),
          .is_of_base = policy.has_base && !policy.is_learned(name) && !may_be_new,
          .traits = traits,
          .depth = scope.builder().depth,
          .share = is_large && !is_nf4 ? policy.share_of(name) : Share{}};
}

const State& declare_reference(StateTable& states, State parameter, DType used) {
  parameter.name = reference_name(parameter.name);
  parameter.kind = StateKind::kReference;
  parameter.type.dtype = used;
  parameter.trainable = false;
  return states.declare(std::move(parameter));
}

}  // namespace

Value parameter(const Scope& scope, const Parameter& parameter) {
  Builder& builder = scope.builder();
  const bool is_large = is_matrix(parameter.role) && !parameter.in_f32;
  const DType used = is_large ? scope.precision() : DType::kF32;
  const State& master = builder.states.declare(state_of(scope, parameter, is_large, used));
  const bool is_reference = builder.builds_reference && builder.policy.is_learned(master.name);
  const State& source = is_reference ? declare_reference(builder.states, master, used) : master;
  for (const ParameterUse& use : builder.parameters) {
    if (use.master == &source) return use.value;
  }

  const Value value = read_parameter(scope, source, used);
  builder.parameters.push_back({&source, value});
  return value;
}

}  // namespace lockstep::nn
