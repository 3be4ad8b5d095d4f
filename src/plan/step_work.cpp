#include "lockstep/plan/step_work.h"

#include "lockstep/data/order.h"
#include "lockstep/ops/cost.h"
#include "lockstep/ops/reduction.h"

namespace lockstep {
namespace {

/// What a kernel in a CUDA graph takes to start and to drain.
constexpr double kSecondsOfALaunch = 3.5e-6;

void count_exchange(const ops::AllReduceStart& op, int64_t bytes, Work& work) {
  if (op.group.size > 0 && op.collective == ops::Collective::kAllGather) {
    work.gathered_bytes += bytes;
  } else if (op.collective == ops::Collective::kReduceScatter) {
    work.scattered_bytes += bytes;
  } else if (op.group.stride > 1) {
    work.cross_replica_bytes += bytes;
  } else {
    work.exchanges.push_back({bytes, work.flops});
  }
}

}  // namespace

void Work::append(const Work& more, int64_t times) {
  for (const auto& [bytes, flops_before] : more.exchanges) exchanges.push_back({bytes, flops + flops_before});
  launches += times * more.launches;
  flops += static_cast<double>(times) * more.flops;
  for (const auto& [op, bytes] : more.bytes_by_op) bytes_by_op[op] += times * bytes;
  for (const auto& [op, seconds] : more.seconds_by_op) seconds_by_op[op] += static_cast<double>(times) * seconds;
  product_bytes += times * more.product_bytes;
  gathered_bytes += times * more.gathered_bytes;
  scattered_bytes += times * more.scattered_bytes;
  cross_replica_bytes += times * more.cross_replica_bytes;
}

Work work_of(const Program& program, const Target& target) {
  Work work;
  const Node* before = nullptr;
  for (const Node& node : program.graph.nodes) {
    if (!node.has_kernel() || node.op.as<ops::AllReduceWait>() != nullptr) continue;
    if (const auto* start = node.op.as<ops::AllReduceStart>())
      count_exchange(*start, node.inputs[0].type.bytes(), work);
    const Types inputs = types_of(node.inputs);
    const Types outputs = types_of(node.outputs);
    const ops::Cost cost = target.cost_of(node.op, inputs, outputs);
    const bool launches = before == nullptr || !target.joins_launch(before->op, node.op);
    before = &node;
    work.launches += launches ? 1 : 0;
    if (const double seconds = target.estimated_seconds(node.op, inputs, outputs); seconds > 0)
      work.seconds_by_op[std::string(node.op.name())] += seconds + (launches ? kSecondsOfALaunch : 0);
    work.flops += cost.flops;
    work.bytes_by_op[std::string(node.op.name())] += cost.bytes;
    work.product_bytes += cost.flops > 0 ? cost.bytes : 0;
  }
  return work;
}

Work work_of_step(const JobPlan& plan, const Target& target, int64_t batch_size) {
  Work work;
  const LengthBucketPrograms& programs = plan.length_buckets.back();
  const int64_t early = BatchSplit{batch_size, plan.options.micro_batch_size, plan.options.ranks}.micro_batches() - 1;
  work.append(work_of(programs.gather_and_accumulate, target));
  work.append(work_of(programs.accumulate, target),
              programs.gather_and_accumulate.graph.nodes.empty() ? early : early - 1);
  work.append(work_of(programs.accumulate_and_reduce, target));
  work.append(work_of(plan.update, target));
  return work;
}

}  // namespace lockstep
