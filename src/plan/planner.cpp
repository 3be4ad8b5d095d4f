#include "plan/planner.h"

#include <algorithm>

#include "lockstep/nn/batch.h"
#include "lockstep/optim/optimizer.h"

namespace lockstep {

Builder Planner::builder(bool training) const {
  const PlanOptions& options = plan.options;
  ParameterPolicy policy = task.config.model->policy;
  policy.is_for_inference = options.purpose != Purpose::kTraining;
  policy.keeps_masters = !task.config.train.bf16_state;
  policy.sharding = options.sharding;
  policy.rank = options.rank;
  return {.states = plan.states,
          .training = training,
          .precision = options.precision,
          .seed = task.config.train.seed,
          .policy = std::move(policy),
          .loss_chunk = options.loss_chunk,
          .whole_layers = !options.layer.empty(),
          .norm_group = plan.norm_group};
}

Value Planner::read_loss_scale(const Scope& scope) const {
  return lockstep::read_loss_scale(scope, task.config.train.batch_size * task.labels_of_a_sample());
}

Objective Planner::add_forward_pass(Builder& builder, std::size_t length_bucket) const {
  const Scope scope(builder);
  const Data& data = task.data;
  const int64_t rows = plan.options.micro_batch_size;
  const SampleLayout layout = (builder.training ? data.layout : data.eval_layout()).of_length_bucket(length_bucket);
  BatchFields batch;
  for (const Field& field : layout.fields) {
    // All programs share one buffer for each field, which has room for its largest shape.
    const auto elements_in = [&](const SampleLayout& of) {
      return of.has(field.name) ? of.type_of(field.name).shape.elements() : 0;
    };
    const int64_t most = std::max(elements_in(data.layout), elements_in(data.eval_layout()));
    batch[field.name] = scope.transfer_part(nn::batch_field_name(field.name), {field.type.dtype, {rows, most}},
                                            field.type.shape.prepended(rows));
  }

  Objective objective = task.objective(scope, batch);
  if (builder.training) objective.loss.insert(objective.loss.end(), builder.losses.begin(), builder.losses.end());
  for (const LayerMetric& metric : builder.metrics) objective.metrics.push_back({metric.name, {metric.sum}});
  return objective;
}

}  // namespace lockstep
