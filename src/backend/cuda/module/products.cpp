#include "backend/cuda/module/products.h"

#include <algorithm>
#include <cmath>
#include <optional>

#include "backend/cuda/plain_kernels.h"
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

/// In all three linear ops the first two inputs are the left and the right factor.
MatrixProduct product_of(const Launch& launch) {
  const Role role = is_one_of<ops::Linear>(launch.op)            ? Role::kY
                    : is_one_of<ops::LinearGradInput>(launch.op) ? Role::kX
                                                                 : Role::kWeight;
  const Tensor& left = launch.inputs[0];
  const Shape& weight = (role == Role::kWeight ? launch.outputs[0] : launch.inputs[1]).shape();
  MatrixProduct product = product_for(role, left.shape().rows(), weight[1], weight[0], left.type.dtype);
  product.bias = role == Role::kY && launch.inputs[ops::Linear::kBias].type.present();
  product.addend = launch.inputs[*launch.op.addend_slot()].type.present();
  return product;
}

/// A convolution that looks at one pixel at a time is a linear layer.
std::optional<MatrixProduct> as_product(const ConvolutionLayout& layout) {
  if (layout.window.size != 1 || layout.window.stride != 1 || layout.window.padding != 0) return {};
  const TensorType& x = layout.operands[Role::kX].type;
  return product_for(layout.result, x.shape.rows(), x.shape.back(), layout.operands[Role::kY].type.shape.back(),
                     x.dtype);
}

/// Makes each candidate's engine take other operands: adapter(engine, operands) does the translating.
template <class Adapter>
Candidates adapted(Candidates candidates, Adapter adapter) {
  for (Candidate& candidate : candidates) {
    candidate.build = [build = candidate.build, adapter]() -> Engine {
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

/// The inputs of a trial are whole numbers, so small that every sum is exact in f32, in any order and at any depth. A
/// right engine then differs from the plain kernel only by its roundings to bf16. Within that bound the left factor has
/// as many bits as the arithmetic must keep, so that an engine which drops some is found out.
struct TrialNumbers {
  static constexpr int kLargestRight = 2;

  TrialNumbers(DType dtype, int64_t depth, const Options& options)
      : depth(depth),
        largest_left(static_cast<int>(std::clamp(0x1p19 / std::sqrt(static_cast<double>(depth)), 1.0,
                                                 dtype == DType::kBF16 ? 127.0
                                                 : options.tf32        ? 1023.0
                                                                       : 8191.0))),
        allowed_share(dtype == DType::kBF16 ? 0x1p-7 : 1e-5) {}

  /// `problem` is what the plain kernels take.
  template <class Problem>
  void expect_sums(Trial& trial, const Problem& problem, const Operands& operands, const Tensor& result) const {
    const Tensor parts = trial.add_tensor(f32({kSamples, ceil_div(depth, kTermsOfAPart)}));
    sum_samples(problem, operands.tensors, static_cast<float*>(parts.data), trial.stream());
    trial.expect(result, trial.sum_rows(parts), allowed_share, largest_left * std::sqrt(static_cast<double>(depth)));
  }

  int64_t depth;
  int largest_left;
  double allowed_share;
};

void set_up_product(Trial& trial, const MatrixProduct& product, int64_t workspace_bytes, const Options& options) {
  const TrialNumbers numbers(product.operands, product.depth, options);
  // A bias or an addend is as large as a typical sum, so that leaving it out shows.
  const float unit = std::exp2(std::round(std::log2(static_cast<float>(product.depth)) / 2));
  const auto term = [&](bool present, const Shape& shape) {
    return present ? trial.add_input({product.result, shape}, numbers.largest_left, unit) : Tensor{};
  };
  const Tensor left = trial.add_input({product.operands, {product.rows, product.depth}}, numbers.largest_left);
  const Tensor right =
      trial.add_input({product.operands, {product.depth, product.columns}}, TrialNumbers::kLargestRight);
  const Tensor result = trial.add_tensor({product.result, {product.rows, product.columns}});
  const Tensor bias = term(product.bias, {product.columns});
  const Tensor addend = term(product.addend, result.shape());
  Operands operands{{left.data, right.data, result.data, bias.data, addend.data}, trial.add_workspace(workspace_bytes)};
  numbers.expect_sums(trial, product, operands, result);
  trial.add_call(operands);
  if (!product.addend) return;
  // One engine serves the layers that add in place and those that do not, and not every algorithm can do both.
  operands.tensors[MatrixProduct::kAddend] = result.data;
  trial.add_call(operands, [=, stream = trial.stream()] { copy_corner(result, addend, stream); });
}

void set_up_convolution(Trial& trial, const ConvolutionLayout& layout, const Options& options) {
  const TensorType& left = layout.operands[layout.left()].type;
  const TrialNumbers numbers(left.dtype, layout.depth(), options);
  const Tensor result = trial.add_tensor(layout.operands[layout.result].type);
  Operands operands{std::vector<void*>(Role::kRoles, result.data),
                    trial.add_workspace(layout.engine_offset + layout.engine_bytes)};
  operands.tensors[layout.left()] = trial.add_input(left, numbers.largest_left).data;
  operands.tensors[layout.right()] =
      trial.add_input(layout.operands[layout.right()].type, TrialNumbers::kLargestRight).data;
  numbers.expect_sums(trial, layout, operands, result);
  trial.add_call(operands);
}

}  // namespace

Engine Products::choose(const Problem& problem, Engine last_resort) {
  const Choice& choice = tuner_.choose(problem);
  if (choice.engine) {
    tuner_.note_use(choice);
    return choice.engine;
  }
  if (ranks_.rank() == 0 && tuner_.is_news(problem.op)) {
    ranks_.warn(fmt::format("{}: there is no engine for {} ({}), so it runs on a plain and slow kernel of Lockstep's",
                            problem.op, problem.name, choice.complaint));
  }
  return last_resort;
}

Engine Products::engine_for_linear(const Launch& launch) {
  const MatrixProduct product = product_of(launch);
  const int64_t workspace_bytes = LinearLayout(types_of(launch.inputs), types_of(launch.outputs)).engine_bytes;
  return choose(
      {.op = std::string(launch.op.name()),
       .name = to_string(product),
       .suggesters = {[&] { return cublas_.suggest(product, workspace_bytes); }},
       .set_up = [&](Trial& trial) { set_up_product(trial, product, workspace_bytes, target_.options()); }},
      [product, stream = stream_](const Operands& operands) { enqueue_plainly(product, operands.tensors, stream); });
}

Engine Products::engine_for_convolution(const Launch& launch) {
  const ConvolutionLayout layout(launch.op, types_of(launch.inputs), types_of(launch.outputs));
  const auto through_cudnn = [layout, stream = stream_](const Engine& engine, const Operands& by_role) {
    convolve_padded(layout, engine, by_role, stream);
  };
  const auto through_cublas = [layout](const Engine& engine, const Operands& by_role) {
    const std::vector<void*>& at = by_role.tensors;
    engine({{at[layout.left()], at[layout.right()], at[layout.result]}, by_role.workspace});
  };
  Problem problem{
      .op = std::string(launch.op.name()),
      .name = fmt::format(
          "{} {} by {}, stride {}, padding {}", launch.op.name(), to_string(layout.operands[Role::kX].type),
          to_string(layout.operands[Role::kWeight].type.shape), layout.window.stride, layout.window.padding),
      .suggesters = {[&] { return adapted(suggest_cudnn(cudnn_, target_.options(), layout), through_cudnn); }},
      .set_up = [&](Trial& trial) { set_up_convolution(trial, layout, target_.options()); }};
  if (const auto product = as_product(layout)) {
    problem.suggesters.emplace_back(
        [&, product] { return adapted(cublas_.suggest(*product, layout.engine_bytes), through_cublas); });
  }
  return choose(problem, [layout, stream = stream_](const Operands& operands) {
    enqueue_plainly(layout, operands.tensors, stream);
  });
}

Kernel Products::bind_linear(const Launch& launch) {
  const MatrixProduct product = product_of(launch);
  const Tensor bias = product.bias ? launch.inputs[ops::Linear::kBias] : Tensor{};
  const bool rounds_bias = product.bias && product.operands != bias.type.dtype;
  const Tensor bias_for_engine = rounds_bias ? Tensor{launch.workspace, {product.operands, bias.shape()}} : bias;
  const LinearLayout layout(types_of(launch.inputs), types_of(launch.outputs));
  const Operands operands{{launch.inputs[0].data, launch.inputs[1].data, launch.outputs[0].data, bias_for_engine.data,
                           launch.inputs[*launch.op.addend_slot()].data},
                          launch.workspace + layout.engine_offset};
  return [=, engine = engine_for_linear(launch), stream = stream_] {
    if (rounds_bias) copy_corner(bias_for_engine, bias, stream);
    engine(operands);
  };
}

Kernel Products::bind_convolution(const Launch& launch) {
  const ConvolutionLayout layout(launch.op, types_of(launch.inputs), types_of(launch.outputs));
  Operands operands{.workspace = launch.workspace};
  for (int role = 0; role < Role::kRoles; ++role) {
    operands.tensors.push_back(role == layout.result ? launch.outputs[0].data
                                                     : launch.inputs[layout.operands[role].slot].data);
  }
  return [operands, engine = engine_for_convolution(launch)] { engine(operands); };
}

}  // namespace lockstep::cuda
