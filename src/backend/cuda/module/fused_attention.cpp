#include "backend/cuda/module/fused_attention.h"

#include <cmath>
#include <ranges>

#include "lockstep/core/bfloat16.h"
#include "lockstep/core/error.h"
#include "lockstep/device/attention_operands.h"

namespace lockstep::cuda {
namespace {

using Forward = ops::Attention;
using Backward = ops::AttentionGrad;

/// What is known to be wrong with the loaded version of cuDNN, or empty.
std::string fault_of_version(const AttentionLayout& layout, const CardTarget& target) {
  const std::size_t version = cudnnGetVersion();
  const int generation = target.card().compute_capability / 10;
  // Without lengths of ours, the frontend copies its own from the host, which a CUDA graph cannot capture.
  if (layout.geometry.keys % 128 != 0 && !layout.has(Forward::kLengths) && version < 91600) {
    return "cuDNN before 9.16 needs a multiple of 128 tokens";
  }
  if (target.options().attention == Options::Attention::kCudnn) return {};
  if (version < 91801 && (generation == 12 || (generation == 10 && target.options().deterministic))) {
    return "cuDNN before 9.18.1 is not reliable on this card";
  }
  if (layout.options.dropout > 0 && version >= 91100 && version < 91400) {
    return "cuDNN 9.11 to 9.13 is not reliable with dropout";
  }
  return {};
}

/// The operands of one piece, given those of the whole pass, which are also those of its first piece.
Operands operands_of_piece(Operands operands, const AttentionLayout& layout, int64_t index) {
  const auto advance = [&](std::initializer_list<AttentionOperand> which, int64_t bytes) {
    for (const AttentionOperand operand : which) {
      // The forward pass has no gradients.
      if (operand < operands.tensors.size())
        operands.tensors[operand] = static_cast<std::byte*>(operands.tensors[operand]) + bytes;
    }
  };
  const formulas::AttentionGeometry& whole = layout.geometry;
  const auto [sample, kv_head] = layout.start_of(index);
  const int64_t head = kv_head * whole.group();
  const int64_t element = size_of(layout.dtype());
  advance({kQ, kDq}, (sample * whole.queries * layout.query_stride() + head * whole.depth) * element);
  advance({kK, kV, kDk, kDv}, (sample * whole.keys * layout.key_stride() + kv_head * whole.depth) * element);
  advance({kO, kDo}, (sample * whole.queries * whole.heads + head) * whole.depth * element);
  advance({kStatistics}, (sample * whole.heads + head) * whole.queries * size_of(DType::kF32));
  advance({kSeed, kOffset, kQueryLengths, kKeyLengths}, index * layout.header_bytes);
  return operands;
}

/// Turns engines for one piece into engines for the whole pass, so that a trial checks and times all pieces.
Candidates over_all_pieces(Candidates candidates, const AttentionLayout& layout) {
  for (Candidate& candidate : candidates) {
    candidate.build = [layout, build = candidate.build]() -> Engine {
      const Engine engine = build();
      if (!engine) return {};
      return [layout, engine](const Operands& whole) {
        for (int64_t index = 0; index < layout.pieces(); ++index) engine(operands_of_piece(whole, layout, index));
      };
    };
  }
  return candidates;
}

/// One launch on cuDNN: an engine's operands, and our own small kernels before and after the engine.
class AttentionCall {
 public:
  AttentionCall(const Launch& launch, const AttentionLayout& layout, cudaStream_t stream)
      : launch_(launch), layout_(layout), stream_(stream) {
    const Tensor& y = layout.backward ? launch.inputs[Backward::kY] : launch.outputs[Forward::kY];
    const Tensor& statistics =
        layout.backward ? launch.inputs[Backward::kLogSumExp] : launch.outputs[Forward::kLogSumExp];
    // Only the addresses are taken, and those of f16 are the same.
    const Qkv<BFloat16> in = qkv_in<BFloat16>(launch.inputs, layout.geometry);
    operands_ = {{in.queries.data, in.keys.data, in.values.data, y.data, statistics.data, launch.workspace,
                  launch.workspace + kPackBytes, launch.workspace + AttentionLayout::kQueryLengthsOffset,
                  launch.workspace + layout.key_lengths_offset},
                 launch.workspace + layout.engine_offset};
    if (!layout.backward) return;
    const Qkv<BFloat16> out = qkv_in<BFloat16>(launch.outputs, layout.geometry);
    operands_.tensors.insert(operands_.tensors.end(),
                             {launch.inputs[Backward::kDy].data, out.queries.data, out.keys.data, out.values.data});
  }

  const Operands& operands() const { return operands_; }

  void prepare() const {
    for (int64_t index = 0; index < layout_.pieces(); ++index) {
      const std::vector<void*> piece = operands_of_piece(operands_, layout_, index).tensors;
      if (layout_.options.dropout > 0) {
        seed_attention_dropout(layout_.options.random, launch_.in<int64_t>(Forward::kPositions), index,
                               static_cast<int64_t*>(piece[kSeed]), static_cast<int64_t*>(piece[kOffset]), stream_);
      }
      if (lengths() != nullptr) {
        write_attention_lengths(layout_.piece, lengths() + layout_.start_of(index).sample,
                                static_cast<std::int32_t*>(piece[kQueryLengths]),
                                static_cast<std::int32_t*>(piece[kKeyLengths]), stream_);
      }
    }
  }

  void complete() const {
    if (lengths() != nullptr) clear_attention_padding(layout_.geometry, launch_, stream_);
  }

 private:
  const std::int32_t* lengths() const { return launch_.in<std::int32_t>(Forward::kLengths); }

  Launch launch_;
  AttentionLayout layout_;
  cudaStream_t stream_;
  Operands operands_;
};

/// Various lengths with which every query sees a key. The log-sum-exp of one that saw none would be so large that it
/// hid any error in the others'.
std::vector<std::int32_t> lengths_for_a_trial(const formulas::AttentionGeometry& geometry) {
  const int64_t most_padding = geometry.window > 0 ? geometry.window - 1 : geometry.keys / 2;
  std::vector<std::int32_t> lengths(geometry.samples);
  for (int64_t sample = 0; sample < geometry.samples; ++sample) {
    lengths[sample] = static_cast<std::int32_t>(geometry.keys - (most_padding + 7 * sample) % (most_padding + 1));
  }
  return lengths;
}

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
  const formulas::AttentionGeometry& geometry = layout.geometry;
  std::vector<Tensor> inputs(Forward::kInputs);
  for (const Forward::Input slot : {Forward::kQueries, Forward::kKeys, Forward::kValues}) {
    if (layout.has(slot)) inputs[slot] = random(layout.types[slot]);
  }
  if (layout.has(Forward::kLengths)) inputs[Forward::kLengths] = trial.add_integers(lengths_for_a_trial(geometry));
  const Tensor y =
      trial.add_tensor({layout.dtype(), {geometry.samples, geometry.queries, geometry.heads * geometry.depth}});
  const Tensor log_sum_exp = trial.add_tensor(f32({geometry.samples, geometry.heads, geometry.queries}));
  const Tensor positions = inputs[Forward::kPositions] = trial.add_tensor(i64({geometry.samples}));
  check(cudaMemsetAsync(positions.data, 0, positions.type.bytes(), trial.stream()), "clearing memory");

  Launch launch{Op(Forward{plain}), inputs, {y, log_sum_exp}, trial.add_workspace(layout.workspace_bytes())};
  enqueue(Forward{plain}, launch, trial.stream());
  if (layout.backward) {
    std::vector<Tensor> gradients;
    for (const Forward::Input slot : {Forward::kQueries, Forward::kKeys, Forward::kValues}) {
      gradients.push_back(layout.has(slot) ? trial.add_tensor(layout.types[slot]) : Tensor{});
    }
    inputs.insert(inputs.end(), {random(y.type), y, log_sum_exp});
    launch = {Op(Backward{plain}), inputs, gradients, launch.workspace};
    enqueue(Backward{plain}, launch, trial.stream());
    // Where a softmax is peaked, a mask moves the queries' and keys' gradients by more than their own size. So with
    // dropout the values' gradient sets the scale too, as it does when the three are packed.
    const bool apart = layout.has(Forward::kValues);
    const double floor = apart && rate > 0 ? root_mean_square(trial.sample(gradients[Backward::kDvalues])) : 0;
    for (const Tensor& gradient : gradients) {
      if (gradient.data != nullptr) trial.expect(gradient, trial.sample(gradient), share, floor);
    }
  } else {
    trial.expect(y, trial.sample(y), share);
    trial.expect(log_sum_exp, trial.sample(log_sum_exp), kRoundingOfLogSumExp);
  }
  const AttentionCall call(launch, layout, trial.stream());
  call.prepare();  // Timing runs the engine alone.
  trial.add_call(
      call.operands(), [call] { call.prepare(); }, [call] { call.complete(); });
}

}  // namespace

void FusedAttention::decide(std::span<const Launch> launches) {
  const Options::Attention wish = target_.options().attention;
  // From the end, since a backward pass is the likelier to be refused, and planning either pass takes seconds.
  for (const Launch& launch : launches | std::views::reverse) {
    if (!is_attention(launch.op)) continue;
    const AttentionLayout layout(launch.op, types_of(launch.inputs), target_);
    if (on_own_kernel_.contains(layout.description())) continue;
    const std::string obstacle = at_place(launch.path, [&] { return find_obstacle(launch, layout); });
    if (obstacle.empty()) continue;
    if (wish == Options::Attention::kCudnn) refuse_forced_cudnn(obstacle);
    on_own_kernel_.insert(layout.description());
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
  return fmt::format("cuDNN has no engine for {} {} ({})", launch.op.name(), layout.description(), choice.complaint);
}

const Choice& FusedAttention::choose(const Launch& launch, const AttentionLayout& layout) {
  const auto suggest = [&] { return over_all_pieces(suggest_cudnn(cudnn_, target_.options(), layout), layout); };
  return tuner_.choose({.op = std::string(launch.op.name()),
                        .name = fmt::format("{} {}", launch.op.name(), layout.description()),
                        .suggesters = {suggest},
                        .set_up = [&](Trial& trial) { set_up_attention(trial, layout); }});
}

Kernel FusedAttention::bind(const Launch& launch) {
  const AttentionLayout layout(launch.op, types_of(launch.inputs), target_);
  if (on_own_kernel_.contains(layout.description())) return {};
  notes_.uses(CardNotes::kWrongAttention);
  return [call = AttentionCall(launch, layout, stream_), engine = choose(launch, layout).engine] {
    call.prepare();
    engine(call.operands());
    call.complete();
  };
}

}  // namespace lockstep::cuda
