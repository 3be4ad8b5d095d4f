#include "backend/cuda/module/fused_attention.h"

#include <cmath>
#include <ranges>

#include "lockstep/core/error.h"

namespace lockstep::cuda {
namespace {

using Forward = ops::SelfAttention;
using Backward = ops::SelfAttentionGrad;

/// The same for both passes.
std::string describe(const AttentionLayout& layout) {
  return fmt::format("{}, {} heads, {}, dropout {}", to_string(layout.qkv()), layout.options.heads,
                     layout.options.causal ? "causal" : "full", layout.options.dropout);
}

/// What is known to be wrong with the loaded version of cuDNN, or empty.
std::string fault_of_version(const AttentionLayout& layout, const CardTarget& target) {
  const std::size_t version = cudnnGetVersion();
  const int generation = target.card().compute_capability / 10;
  // The frontend pads such a length by a copy from the host, which a graph cannot capture.
  if (layout.length % 128 != 0 && version < 91600) return "cuDNN before 9.16 needs a multiple of 128 tokens";
  if (target.options().attention == Options::Attention::kCudnn) return {};
  if (version < 91801 && (generation == 12 || (generation == 10 && target.options().deterministic))) {
    return "cuDNN before 9.18.1 is not reliable on this card";
  }
  if (layout.options.dropout > 0 && version >= 91100 && version < 91400) {
    return "cuDNN 9.11 to 9.13 is not reliable with dropout";
  }
  return {};
}

/// An engine's operands, and the launch that seeds its dropout.
struct AttentionCall {
  AttentionCall(const Launch& launch, const AttentionLayout& layout) : options(layout.options) {
    const Tensor& qkv = layout.backward ? launch.inputs[Backward::kQkv] : launch.inputs[Forward::kQkv];
    const Tensor& y = layout.backward ? launch.inputs[Backward::kY] : launch.outputs[Forward::kY];
    const Tensor& statistics =
        layout.backward ? launch.inputs[Backward::kLogSumExp] : launch.outputs[Forward::kLogSumExp];
    positions = layout.backward ? launch.in<int64_t>(Backward::kPositions) : launch.in<int64_t>(Forward::kPositions);
    const auto part = [&](const Tensor& packed, int index) -> void* {
      return static_cast<std::byte*>(packed.data) + index * y.shape().back() * size_of(layout.dtype);
    };
    operands = {{part(qkv, 0), part(qkv, 1), part(qkv, 2), y.data, statistics.data, launch.workspace,
                 launch.workspace + kPackBytes},
                launch.workspace + AttentionLayout::kEngineOffset};
    if (!layout.backward) return;
    const Tensor& dqkv = launch.outputs[Backward::kDqkv];
    operands.tensors.insert(operands.tensors.end(),
                            {launch.inputs[Backward::kDy].data, part(dqkv, 0), part(dqkv, 1), part(dqkv, 2)});
  }

  void seed_dropout(cudaStream_t stream) const {
    if (options.dropout == 0) return;
    seed_attention_dropout(options.random, positions, static_cast<int64_t*>(operands.tensors[kSeed]),
                           static_cast<int64_t*>(operands.tensors[kOffset]), stream);
  }

  ops::AttentionOptions options;
  const int64_t* positions;
  Operands operands;
};

/// The right results are those of our own kernel, without dropout. cuDNN draws its own masks, so with dropout its
/// results are only held to the spread that any mask gives; the self-test's cases compare them exactly.
void set_up_attention(Trial& trial, const AttentionLayout& layout) {
  // cuDNN rounds the weights and their gradients to bf16, each by up to 2^-9, and a peaked softmax magnifies that.
  constexpr double kRounding = 0x1p-5;
  constexpr double kRoundingOfLogSumExp = 0x1p-8;
  const double rate = layout.options.dropout;
  const double share = kRounding + 2 * std::sqrt(rate / (1 - rate));
  ops::AttentionOptions plain = layout.options;
  plain.dropout = 0;

  // Scores of deviation 2 let a few keys stand out, so that late queries' results are about as large as early ones'.
  const auto random = [&](const TensorType& type) { return trial.add_input(type, /*most=*/80, /*unit=*/0x1p-5F); };
  const Tensor qkv = random(layout.qkv());
  const Tensor y = trial.add_tensor({layout.dtype, qkv.shape().with_back(qkv.shape().back() / 3)});
  const Tensor log_sum_exp = trial.add_tensor(f32({layout.samples, layout.options.heads, layout.length}));
  const Tensor positions = trial.add_tensor(i64({layout.samples}));
  check(cudaMemsetAsync(positions.data, 0, positions.type.bytes(), trial.stream()), "clearing memory");

  Launch launch{Op(Forward{plain}), {qkv, positions}, {y, log_sum_exp}, trial.add_workspace(layout.workspace_bytes())};
  enqueue(Forward{plain}, launch, trial.stream());
  if (layout.backward) {
    const Tensor dqkv = trial.add_tensor(qkv.type);
    launch = {Op(Backward{plain}), {random(y.type), qkv, y, log_sum_exp, positions}, {dqkv}, launch.workspace};
    enqueue(Backward{plain}, launch, trial.stream());
    trial.expect(dqkv, trial.sample(dqkv), share);
  } else {
    trial.expect(y, trial.sample(y), share);
    trial.expect(log_sum_exp, trial.sample(log_sum_exp), kRoundingOfLogSumExp);
  }
  const AttentionCall call(launch, layout);
  trial.add_call(call.operands, [call, stream = trial.stream()] { call.seed_dropout(stream); });
}

}  // namespace

void FusedAttention::decide(std::span<const Launch> launches) {
  const Options::Attention wish = target_.options().attention;
  // From the end, since a backward pass is the likelier to be refused, and planning either pass takes seconds.
  for (const Launch& launch : launches | std::views::reverse) {
    if (!is_one_of<Forward, Backward>(launch.op)) continue;
    const AttentionLayout layout(launch.op, types_of(launch.inputs), target_);
    if (on_own_kernel_.contains(describe(layout))) continue;
    const std::string obstacle = at_place(launch.path, [&] { return find_obstacle(launch, layout); });
    if (obstacle.empty()) continue;
    if (wish == Options::Attention::kCudnn) refuse_forced_cudnn(obstacle);
    on_own_kernel_.insert(describe(layout));
    if (wish == Options::Attention::kOwn || ranks_.rank() != 0) continue;
    // What follows from the shapes is no surprise, and must not use up the warning about the library.
    const std::string line = "attention runs on Lockstep's own kernel, which uses no tensor cores: " + obstacle;
    if (layout.obstacle.empty() && tuner_.is_news("attention failed")) ranks_.warn(line);
    if (!layout.obstacle.empty() && tuner_.is_news("attention unsuited")) ranks_.inform(line);
  }
}

std::string FusedAttention::find_obstacle(const Launch& launch, const AttentionLayout& layout) {
  if (!layout.obstacle.empty()) return layout.obstacle;
  if (std::string fault = fault_of_version(layout, target_); !fault.empty()) return fault;
  if (notes_.read().contains(CardNotes::kWrongAttention)) {
    return fmt::format("cuDNN's has failed the self-test on this kind of card (noted in {})", notes_.file().string());
  }
  const Choice& choice = choose(launch, layout);
  if (choice.engine) return {};
  return fmt::format("cuDNN has no engine for {} {} ({})", launch.op.name(), describe(layout), choice.complaint);
}

const Choice& FusedAttention::choose(const Launch& launch, const AttentionLayout& layout) {
  return tuner_.choose({.op = std::string(launch.op.name()),
                        .name = fmt::format("{} {}", launch.op.name(), describe(layout)),
                        .suggesters = {[&] { return suggest_cudnn(cudnn_, target_.options(), layout); }},
                        .set_up = [&](Trial& trial) { set_up_attention(trial, layout); }});
}

Kernel FusedAttention::bind(const Launch& launch) {
  const AttentionLayout layout(launch.op, types_of(launch.inputs), target_);
  if (on_own_kernel_.contains(describe(layout))) return {};
  notes_.uses(CardNotes::kWrongAttention);
  return [call = AttentionCall(launch, layout), engine = choose(launch, layout).engine, stream = stream_] {
    call.seed_dropout(stream);
    engine(call.operands);
  };
}

}  // namespace lockstep::cuda
