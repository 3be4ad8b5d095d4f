#include "lockstep/backend/cuda/target.h"

#include "backend/cuda/op_kernels.h"
#include "backend/cuda/rates.h"
#include "lockstep/core/error.h"
#include "lockstep/ops/visit.h"
#include "lockstep/portable/all.h"

namespace lockstep::cuda {
namespace {

/// Covers the kernels that the libraries load, and the captured graphs. NCCL has its buffers before memory is measured.
constexpr int64_t kLibraryReserve = 384 * kMebibyte;

KernelNeeds needs_of(const Op& op, const Types& inputs, const Types& outputs, const CardTarget& target) {
  return visit_op(ops::AllOps{}, op, [&]<class T>(const T& attributes) -> KernelNeeds {
    if constexpr (portable::Serves<T>) {
      return {};  // A portable kernel has no workspace.
    } else {
      return NeedsOf{inputs, outputs, target}(attributes);
    }
  });
}

void refuse_unless_runnable(const Op& op, const Types& inputs, const CardTarget& target) {
  if ((is_linear(op) || is_convolution(op)) && inputs[0].dtype == DType::kBF16 && !target.prefers_bf16()) {
    refuse("{} has no bf16 arithmetic, which starts with Ampere; use --precision f16 or f32", target.card().name);
  }
  if (is_one_of<ops::Fp8Product>(op) && !target.has_fp8()) {
    refuse("{} has no fp8 arithmetic, which starts with Ada and Hopper; set train.fp8 to false", target.card().name);
  }
  if (is_attention(op) && target.options().attention == Options::Attention::kCudnn) {
    const AttentionLayout layout(op, inputs, target);
    if (!layout.obstacle.empty()) refuse_forced_cudnn(layout.obstacle);
  }
}

}  // namespace

std::string CardTarget::description() const {
  return fmt::format("cuda ({}, sm_{})", card_.name, card_.compute_capability);
}

bool CardTarget::prefers_bf16() const { return card_.compute_capability >= 80; }

double CardTarget::peak_flops(DType precision) const {
  const std::optional<Rates> rates = rates_of(card_);
  if (!rates) return 0;
  if (precision != DType::kF32) return rates->tensor_flops;
  return options_.tf32 && prefers_bf16() ? rates->tensor_flops / 2 : rates->f32_flops;
}

bool CardTarget::joins_launch(const Op& before, const Op& op) const {
  return is_joined(op) && before.name() == op.name();
}

// A roofline: an op takes as long as its arithmetic or its memory traffic, whichever is slower. The shares of the peaks
// are those that published steps on an H100 imply.
double CardTarget::estimated_seconds(const Op& op, const Types& inputs, const Types& outputs) const {
  constexpr double kOfMemory = 0.76;
  constexpr double kOfWideProducts = 0.7;
  constexpr double kWidthOfHalfThatRate = 150;
  constexpr double kOfConvolutions = 0.5;
  constexpr double kOfAttentionWithHeadsOf128 = 0.35;
  constexpr double kOfOwnKernels = 0.2;
  constexpr double kGainOfFp8 = 1.75;
  const std::optional<Rates> rates = rates_of(card_);
  if (!rates) return 0;
  double rate = kOfOwnKernels * rates->f32_flops;
  if (is_linear(op)) {
    const auto width =
        static_cast<double>(std::min({inputs[0].shape.back(), inputs[1].shape.back(), outputs[0].shape.back()}));
    rate = kOfWideProducts * width / (width + kWidthOfHalfThatRate) * peak_flops(inputs[0].dtype);
    if (is_fp8(inputs[0].dtype)) rate *= kGainOfFp8;
  }
  if (is_convolution(op)) rate = kOfConvolutions * peak_flops(inputs[0].dtype);
  if (is_attention(op)) {
    const AttentionLayout layout(op, inputs, *this);
    if (layout.obstacle.empty())
      rate = kOfAttentionWithHeadsOf128 * static_cast<double>(layout.geometry.depth) / 128 * rates->tensor_flops;
  }
  const ops::Cost cost = cost_of(op, inputs, outputs);
  return std::max(cost.flops / rate, static_cast<double>(cost.bytes + 1) / (kOfMemory * rates->bytes_per_second));
}

int64_t CardTarget::workspace_bytes(const Node& node) const {
  const Types inputs = types_of(node.inputs);
  refuse_unless_runnable(node.op, inputs, *this);
  return needs_of(node.op, inputs, types_of(node.outputs), *this).workspace_bytes;
}

ops::Cost CardTarget::cost_of(const Op& op, const Types& inputs, const Types& outputs) const {
  ops::Cost cost = ops::cost_of(op, inputs, outputs);
  cost.bytes += needs_of(op, inputs, outputs, *this).extra_traffic;
  return cost;
}

int64_t CardTarget::reserve_bytes() const { return kLibraryReserve + 2 * options_.staging_bytes; }

// cuDNN's deterministic attention stores a gradient for each pair of tokens, and neither of these variants does.
std::vector<Target::Variant> CardTarget::leaner_variants() const {
  Options nondeterministic = options_;
  nondeterministic.deterministic = false;
  Options own_attention = options_;
  own_attention.attention = Options::Attention::kOwn;
  return {{"cuda.deterministic", "false", std::make_shared<CardTarget>(card_, nondeterministic)},
          {"cuda.attention", "own", std::make_shared<CardTarget>(card_, own_attention)}};
}

}  // namespace lockstep::cuda
