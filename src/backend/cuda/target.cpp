#include "lockstep/backend/cuda/target.h"

#include "backend/cuda/workspaces.h"
#include "lockstep/core/error.h"

namespace lockstep::cuda {
namespace {

/// The kernels that the libraries load, and the captured graphs. NCCL has its buffers before memory is measured.
constexpr int64_t kLibraryReserve = 384 * kMebibyte;

template <class T>
int64_t measure(const T& op, const Node& node, const CardTarget& target) {
  const Types inputs = types_of(node.inputs);
  const Types outputs = types_of(node.outputs);
  if ((LinearOp<T> || ConvolutionOp<T>)&&inputs[0].dtype == DType::kBF16 && !target.prefers_bf16()) {
    refuse("{} has no bf16 arithmetic, which starts with Ampere; use --precision f32", target.card().name);
  }
  const bool forces_cudnn = target.options().attention == Options::Attention::kCudnn;

  if constexpr (LinearOp<T>) {
    const LinearLayout layout(inputs, outputs);
    return layout.engine_offset + layout.engine_bytes;
  } else if constexpr (ConvolutionOp<T>) {
    const ConvolutionLayout layout(node.op, inputs, outputs);
    return layout.engine_offset + layout.engine_bytes;
  } else if constexpr (AttentionOp<T>) {
    const AttentionLayout layout(node.op, inputs, target);
    if (forces_cudnn && !layout.obstacle.empty()) refuse_forced_cudnn(layout.obstacle);
    return layout.workspace_bytes();
  } else if constexpr (OneOf<T, ops::ColumnSum, ops::LayerNormGradParameters, ops::BatchNorm, ops::BatchNormMoments,
                             ops::BatchNormGradSums>) {
    return column_sums_bytes(inputs[T::kX].shape);
  } else if constexpr (OneOf<T, ops::Adafactor>) {
    return AdafactorLayout({inputs[T::kRowMoments].shape[0], inputs[T::kColumnMoments].shape[0]}).bytes;
  } else if constexpr (OneOf<T, ops::BatchNormInference>) {
    return inputs[T::kVariance].bytes();
  } else if constexpr (OneOf<T, ops::CachedAttention>) {
    const ops::CacheLayout layout(inputs[T::kCache].shape.begin(), inputs[T::kQkv].shape.back());
    return f32({outputs[T::kY].shape.rows(), layout.heads, layout.capacity}).bytes();  // The scores.
  } else if constexpr (OneOf<T, ops::CrossEntropy>) {
    return outputs[T::kLoss].bytes();  // Whether each row is correct.
  } else if constexpr (OneOf<T, ops::EmbeddingGrad>) {
    return op.table_rows * embedding_index_words(inputs[T::kIds].shape.elements()) * size_of(DType::kI32);
  } else if constexpr (OneOf<T, ops::PrepareUpdate>) {
    return kNormBlocks * int64_t{sizeof(double)};
  } else {
    return 0;
  }
}

template <class... Ops>
int64_t measure_any(ops::OpList<Ops...> /*list*/, const Node& node, const CardTarget& target) {
  return ((node.op.as<Ops>() != nullptr ? measure(*node.op.as<Ops>(), node, target) : 0) + ...);
}

}  // namespace

std::string CardTarget::description() const {
  return fmt::format("cuda ({}, sm_{})", card_.name, card_.compute_capability);
}

bool CardTarget::prefers_bf16() const { return card_.compute_capability >= 80; }

// From NVIDIA's data sheets, without sparsity. The first name that is part of the card's counts.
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

int64_t CardTarget::workspace_bytes(const Node& node) const { return measure_any(ops::AllOps{}, node, *this); }

int64_t CardTarget::reserve_bytes() const { return kLibraryReserve + 2 * options_.staging_bytes; }

// cuDNN's deterministic attention stores a gradient for each pair of tokens, and neither of these does.
std::vector<Target::Variant> CardTarget::leaner_variants() const {
  Options nondeterministic = options_;
  nondeterministic.deterministic = false;
  Options own_attention = options_;
  own_attention.attention = Options::Attention::kOwn;
  return {{"cuda.deterministic", "false", std::make_shared<CardTarget>(card_, nondeterministic)},
          {"cuda.attention", "own", std::make_shared<CardTarget>(card_, own_attention)}};
}

}  // namespace lockstep::cuda
