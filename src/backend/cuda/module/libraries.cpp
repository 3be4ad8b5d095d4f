#include "backend/cuda/module/libraries.h"

#include <optional>

#include "lockstep/core/error.h"

namespace lockstep::cuda {
namespace {

using Role = ConvolutionLayout::Role;

/// Linear and its gradients relate x [rows, in], the weight [out, in] and y [rows, out].
MatrixProduct product_for(Role result, int64_t rows, int64_t in, int64_t out, DType dtype) {
  MatrixProduct product{.rows = rows, .columns = in, .depth = out, .operands = dtype, .result = dtype};
  if (result == Role::kY) {
    std::swap(product.columns, product.depth);
    product.right_transposed = true;
  } else if (result == Role::kWeight) {
    std::swap(product.rows, product.depth);
    product.left_transposed = true;
    product.result = DType::kF32;
  }
  return product;
}

/// Makes each candidate's engine take other operands: adapter(engine, operands) does the translating.
template <class Adapter>
Candidates adapted(Candidates candidates, Adapter adapter) {
  for (Candidate& candidate : candidates) {
    candidate = [build = candidate, adapter]() -> Engine {
      const Engine engine = build();
      if (!engine) return {};
      return [engine, adapter](const Operands& operands) { adapter(engine, operands); };
    };
  }
  return candidates;
}

/// Runs cuDNN's engine on padded copies of the operands that need one.
void convolve_padded(const ConvolutionLayout& layout, const Engine& engine, const Operands& operands,
                     cudaStream_t stream) {
  const auto original = [&](int role) { return Tensor{operands.tensors[role], layout.operands[role].type}; };
  const auto copy = [&](int role) {
    return Tensor{operands.workspace + layout.operands[role].copy_offset, layout.operands[role].padded};
  };
  Operands padded{operands.tensors, operands.workspace + layout.engine_offset};
  for (int role = 0; role < Role::kRoles; ++role) {
    if (!layout.operands[role].needs_copy()) continue;
    padded.tensors[role] = copy(role).data;
    if (role != layout.result) copy_corner(copy(role), original(role), stream);
  }
  engine(padded);
  if (layout.operands[layout.result].needs_copy()) copy_corner(original(layout.result), copy(layout.result), stream);
}

/// A convolution that looks at one pixel at a time is a linear layer.
std::optional<MatrixProduct> as_product(const ConvolutionLayout& layout) {
  if (layout.window.size != 1 || layout.window.stride != 1 || layout.window.padding != 0) return {};
  const TensorType& x = layout.operands[Role::kX].type;
  return product_for(layout.result, x.shape.rows(), x.shape.back(), layout.operands[Role::kY].type.shape.back(),
                     x.dtype);
}

/// The frontend pads a ragged length by a copy from the host that a graph cannot capture, up to cuDNN 9.15. On
/// Blackwell, the deterministic backward pass starts with 9.18.
bool loaded_cudnn_can_attend(const AttentionLayout& layout, const CardTarget& target) {
  const bool deterministic_blackwell = target.card().compute_capability / 10 == 10 && target.options().deterministic;
  const std::size_t version = cudnnGetVersion();
  return (layout.length % 128 == 0 || version > 91500) && (!deterministic_blackwell || version >= 91800);
}

}  // namespace

std::string describe_platform(const CardTarget& target) {
  return fmt::format("{}, cuDNN {}, cuBLASLt {}{}{}", target.card().name, cudnnGetVersion(), cublasLtGetVersion(),
                     target.options().tf32 ? ", tf32" : "", target.options().deterministic ? "" : ", nondeterministic");
}

Libraries::Libraries(const CardTarget& target, Queue& queue)
    : target_(target),
      stream_(queue.stream()),
      cublas_(stream_, target.options().tf32),
      tuner_(queue, describe_platform(target), target.options().autotune) {
  cudnnHandle_t handle = nullptr;
  cudnnStatus_t status = cudnnCreate(&handle);
  cudnn_.reset(handle);
  if (status == CUDNN_STATUS_SUCCESS) status = cudnnSetStream(handle, stream_);
  if (status != CUDNN_STATUS_SUCCESS) {
    refuse("cuDNN cannot start on {}: {}; `lockstep doctor` shows its version", target.card().name,
           cudnnGetErrorString(status));
  }
}

Kernel Libraries::bind_linear(const Launch& launch) {
  // In all three ops the first two inputs are the left and the right factor.
  const Tensor& left = launch.inputs[0];
  const Tensor& right = launch.inputs[1];
  const Tensor& result = launch.outputs[0];
  const DType dtype = left.type.dtype;
  const Role role = launch.op.as<ops::Linear>() != nullptr            ? Role::kY
                    : launch.op.as<ops::LinearGradInput>() != nullptr ? Role::kX
                                                                      : Role::kWeight;
  const Shape& weight = role == Role::kWeight ? result.shape() : right.shape();
  MatrixProduct product = product_for(role, left.shape().rows(), weight[1], weight[0], dtype);
  const Tensor bias = role == Role::kY ? launch.inputs[ops::Linear::kBias] : Tensor{};
  void* addend = launch.op.addend_slot() ? launch.inputs[*launch.op.addend_slot()].data : nullptr;
  product.bias = bias.data != nullptr;
  product.addend = addend != nullptr;

  const bool rounds_bias = product.bias && dtype != bias.type.dtype;
  const Tensor bias_for_engine = rounds_bias ? Tensor{launch.workspace, {dtype, bias.shape()}} : bias;
  const LinearLayout layout(types_of(launch.inputs), types_of(launch.outputs));
  const Operands operands{{left.data, right.data, result.data, bias_for_engine.data, addend},
                          launch.workspace + layout.engine_offset};
  const Engine& engine = tuner_.choose(
      to_string(product), [&] { return std::vector<Candidates>{cublas_.suggest(product, layout.engine_bytes)}; },
      operands);
  return [=, &engine, stream = stream_] {
    if (rounds_bias) copy_corner(bias_for_engine, bias, stream);
    engine(operands);
  };
}

Kernel Libraries::bind_convolution(const Launch& launch) {
  const ConvolutionLayout layout(launch.op, types_of(launch.inputs), types_of(launch.outputs));
  Operands operands{.workspace = launch.workspace};
  for (int role = 0; role < Role::kRoles; ++role) {
    operands.tensors.push_back(role == layout.result ? launch.outputs[0].data
                                                     : launch.inputs[layout.operands[role].slot].data);
  }

  const auto through_cudnn = [layout, stream = stream_](const Engine& engine, const Operands& by_role) {
    convolve_padded(layout, engine, by_role, stream);
  };
  const auto through_cublas = [layout](const Engine& engine, const Operands& by_role) {
    const std::vector<void*>& at = by_role.tensors;
    engine({{at[layout.left()], at[layout.right()], at[layout.result]}, by_role.workspace});
  };
  const auto suggest = [&] {
    std::vector<Candidates> libraries{adapted(suggest_cudnn(cudnn_device(), target_.options(), layout), through_cudnn)};
    if (const auto product = as_product(layout)) {
      libraries.push_back(adapted(cublas_.suggest(*product, layout.engine_bytes), through_cublas));
    }
    return libraries;
  };
  const std::string problem =
      fmt::format("{} {} by {}, stride {}, padding {}", launch.op.name(), to_string(layout.operands[Role::kX].type),
                  to_string(layout.operands[Role::kWeight].type.shape), layout.window.stride, layout.window.padding);
  return [operands, &engine = tuner_.choose(problem, suggest, operands)] { engine(operands); };
}

Kernel Libraries::bind_attention(const Launch& launch) {
  using Forward = ops::SelfAttention;
  using Backward = ops::SelfAttentionGrad;
  const AttentionLayout layout(launch.op, types_of(launch.inputs), target_);
  if (!layout.suits_cudnn || !loaded_cudnn_can_attend(layout, target_)) return {};

  const Tensor& qkv = layout.backward ? launch.inputs[Backward::kQkv] : launch.inputs[Forward::kQkv];
  const Tensor& y = layout.backward ? launch.inputs[Backward::kY] : launch.outputs[Forward::kY];
  const Tensor& statistics =
      layout.backward ? launch.inputs[Backward::kLogSumExp] : launch.outputs[Forward::kLogSumExp];
  const auto* positions =
      layout.backward ? launch.in<int64_t>(Backward::kPositions) : launch.in<int64_t>(Forward::kPositions);
  const auto part = [&](const Tensor& packed, int index) -> void* {
    return static_cast<std::byte*>(packed.data) + index * y.shape().back() * size_of(layout.dtype);
  };
  auto* seed = launch.scratch<int64_t>();
  constexpr int64_t kWordsInAPack = kPackBytes / sizeof(int64_t);
  int64_t* offset = seed + kWordsInAPack;
  Operands operands{{part(qkv, 0), part(qkv, 1), part(qkv, 2), y.data, statistics.data, seed, offset},
                    launch.workspace + AttentionLayout::kEngineOffset};
  if (layout.backward) {
    const Tensor& dqkv = launch.outputs[Backward::kDqkv];
    operands.tensors.insert(operands.tensors.end(),
                            {launch.inputs[Backward::kDy].data, part(dqkv, 0), part(dqkv, 1), part(dqkv, 2)});
  }

  const ops::AttentionOptions& options = layout.options;
  const std::string problem = fmt::format("{} {}, {} heads, {}, dropout {}", launch.op.name(), to_string(qkv.type),
                                          options.heads, options.causal ? "causal" : "full", options.dropout);
  const Engine& engine = tuner_.choose(
      problem, [&] { return std::vector<Candidates>{suggest_cudnn(cudnn_device(), target_.options(), layout)}; },
      operands);
  return [=, &engine, stream = stream_] {
    if (options.dropout > 0) seed_attention_dropout(options.random, positions, seed, offset, stream);
    engine(operands);
  };
}

}  // namespace lockstep::cuda
