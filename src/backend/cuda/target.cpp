#include "lockstep/backend/cuda/target.h"

#include "backend/cuda/op_kernels.h"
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
    refuse("{} has no bf16 arithmetic, which starts with Ampere; use --precision f32", target.card().name);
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

// The rates are from NVIDIA's data sheets, without sparsity. The first entry whose name is part of the card's name
// applies.
double CardTarget::peak_flops(DType precision) const {
  struct Peak {
    const char* name;
    double bf16;
    double f32;
  };
  for (const Peak& peak : {Peak{"H100 PCIe", 756e12, 51e12}, Peak{"H100 NVL", 835e12, 60e12},
                           Peak{"H200 NVL", 835e12, 60e12}, Peak{"H100", 989e12, 67e12}, Peak{"H200", 989e12, 67e12},
                           Peak{"A100-", 312e12, 19.5e12}, Peak{"A100 ", 312e12, 19.5e12}}) {
    if (card_.name.find(peak.name) == std::string::npos || card_.name.find("MIG") != std::string::npos) continue;
    return precision == DType::kBF16 ? peak.bf16 : options_.tf32 ? peak.bf16 / 2 : peak.f32;
  }
  return 0;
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
