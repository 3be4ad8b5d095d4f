#include "backend/cuda/module/products.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <optional>

#include "backend/cuda/plain_kernels.h"
#include "lockstep/core/error.h"
#include "lockstep/formulas/activation.h"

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

/// In every LinearOp the first two inputs are the left and the right factor, and those with a bias have Linear's slots.
bool is_forward(const Op& op) { return is_one_of<ops::Linear, ops::ActivatedLinear, ops::Fp8Product>(op); }

const Tensor& addend_of(const Launch& launch) {
  return launch.inputs[launch.op.addend_slot().value_or(ops::Linear::kAddend)];
}

MatrixProduct product_of(const Launch& launch) {
  const Role role = is_forward(launch.op)                        ? Role::kY
                    : is_one_of<ops::LinearGradInput>(launch.op) ? Role::kX
                                                                 : Role::kWeight;
  const Tensor& left = launch.inputs[0];
  const Shape& weight = (role == Role::kWeight ? launch.outputs[0] : launch.inputs[1]).shape();
  MatrixProduct product = product_for(role, left.shape().rows(), weight[1], weight[0], left.type.dtype);
  product.result = launch.outputs[0].type.dtype;
  product.bias = role == Role::kY && launch.inputs[ops::Linear::kBias].type.present();
  product.addend = addend_of(launch).type.present();
  if (const auto* activated = launch.op.as<ops::ActivatedLinear>()) {
    const bool is_gelu = activated->activation == ops::ActivatedLinear::Activation::kGelu;
    product.epilogue = is_gelu ? MatrixProduct::Epilogue::kGelu : MatrixProduct::Epilogue::kRelu;
  }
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

/// Runs an engine that has no epilogue, and then our GELU.
void multiply_then_activate(const MatrixProduct& product, const Engine& engine, Operands operands,
                            cudaStream_t stream) {
  const TensorType type{product.result, {product.rows, product.columns}};
  const Tensor before{operands.tensors[MatrixProduct::kBefore], type};
  const Tensor result{std::exchange(operands.tensors[MatrixProduct::kResult], before.data), type};
  engine(operands);
  enqueue(ops::Gelu{}, {Op(ops::Gelu{}), {before}, {result, {}}}, stream);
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
      : depth(depth), allowed_share(dtype == DType::kF32 ? 1e-5 : 0x1p-7) {
    const double largest_sum = dtype == DType::kF16 ? 0x1p13 : 0x1p19;  // A typical one, which f16 must hold.
    const double exact = is_fp8(dtype)                          ? 7
                         : dtype == DType::kBF16                ? 127
                         : dtype == DType::kF16 || options.tf32 ? 1023
                                                                : 8191;
    largest_left = static_cast<int>(std::clamp(largest_sum / std::sqrt(static_cast<double>(depth)), 1.0, exact));
  }

  double typical_sum() const { return largest_left * std::sqrt(static_cast<double>(depth)); }

  /// The right sums at the sampled places. `problem` is what the plain kernels take.
  template <class Problem>
  std::vector<double> sums(Trial& trial, const Problem& problem, const Operands& operands) const {
    const Tensor parts = trial.add_tensor(f32({kSamples, ceil_div(depth, kTermsOfAPart)}));
    sum_samples(problem, operands.tensors, static_cast<float*>(parts.data), trial.stream());
    return trial.sum_rows(parts);
  }

  int64_t depth;
  int largest_left;
  double allowed_share;
};

struct HostMath {
  static float exp(float x) { return std::exp(x); }
};

void set_up_product(Trial& trial, const MatrixProduct& product, int64_t workspace_bytes, const Options& options) {
  using Epilogue = MatrixProduct::Epilogue;
  const TrialNumbers numbers(product.operands, product.depth, options);
  const auto power_of_two_near = [](double value) {
    return static_cast<float>(std::exp2(std::round(std::log2(value))));
  };
  // A GELU differs from a ReLU only near zero, so its sums are scaled down to there.
  const float unit = product.epilogue == Epilogue::kGelu ? 1 / power_of_two_near(numbers.typical_sum()) : 1;
  // A bias or an addend is as large as a typical sum, so that leaving it out shows.
  const float unit_of_term = unit * power_of_two_near(std::sqrt(static_cast<double>(product.depth)));
  const auto term = [&](bool present, const Shape& shape) {
    return present ? trial.add_input({product.result, shape}, numbers.largest_left, unit_of_term) : Tensor{};
  };
  const auto scale = [&](float value) {
    return is_fp8(product.operands) ? trial.add_integers({std::bit_cast<std::int32_t>(value)}).data : nullptr;
  };
  const Tensor left = trial.add_input({product.operands, {product.rows, product.depth}}, numbers.largest_left, unit);
  const Tensor right =
      trial.add_input({product.right_type(), {product.depth, product.columns}}, TrialNumbers::kLargestRight);
  const Tensor result = trial.add_tensor({product.result, {product.rows, product.columns}});
  const Tensor before = product.epilogue == Epilogue::kGelu ? trial.add_tensor(result.type) : Tensor{};
  const Tensor bias = term(product.bias, {product.columns});
  const Tensor addend = term(product.addend, result.shape());
  Operands operands{{left.data, right.data, result.data, bias.data, addend.data, before.data, scale(4), scale(0.125F)},
                    trial.add_workspace(workspace_bytes)};

  std::vector<double> sums = numbers.sums(trial, product, operands);
  const double floor = unit * numbers.typical_sum();
  if (before.data != nullptr) trial.expect(before, sums, numbers.allowed_share, floor);
  for (double& sum : sums) {
    if (product.epilogue == Epilogue::kRelu) sum = std::max(sum, 0.0);
    if (product.epilogue == Epilogue::kGelu) sum = formulas::gelu<HostMath>(static_cast<float>(sum));
  }
  trial.expect(result, std::move(sums), numbers.allowed_share, floor);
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
  trial.expect(result, numbers.sums(trial, layout, operands), numbers.allowed_share, numbers.typical_sum());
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
  // With an epilogue or without, the engines are the same, and so are the notes of their faults.
  Problem problem{.op = std::string(is_one_of<ops::ActivatedLinear>(launch.op) ? ops::Linear::kName : launch.op.name()),
                  .name = to_string(product),
                  .suggesters = {[&] { return cublas_.suggest(product, workspace_bytes); }},
                  .set_up = [&](Trial& trial) { set_up_product(trial, product, workspace_bytes, target_.options()); }};
  if (product.epilogue == MatrixProduct::Epilogue::kGelu) {
    // On some cards the epilogue is the slower way. The two kernels come first, for a job that times nothing.
    problem.suggesters.insert(problem.suggesters.begin(), [&] {
      MatrixProduct bare = product;
      bare.epilogue = MatrixProduct::Epilogue::kNone;
      return adapted(cublas_.suggest(bare, workspace_bytes),
                     [product, stream = stream_](const Engine& engine, const Operands& operands) {
                       multiply_then_activate(product, engine, operands, stream);
                     });
    });
  }
  return choose(problem, [product, stream = stream_](const Operands& operands) {
    enqueue_plainly(product, operands.tensors, stream);
  });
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
  const bool rounds_bias = product.bias && product.result != bias.type.dtype;
  const Tensor bias_for_engine = rounds_bias ? Tensor{launch.workspace, {product.result, bias.shape()}} : bias;
  const LinearLayout layout(types_of(launch.inputs), types_of(launch.outputs));
  Operands operands{{launch.inputs[0].data, launch.inputs[1].data, launch.outputs[0].data, bias_for_engine.data,
                     addend_of(launch).data},
                    launch.workspace + layout.engine_offset};
  operands.tensors.resize(MatrixProduct::kOperands);
  if (is_one_of<ops::ActivatedLinear>(launch.op))
    operands.tensors[MatrixProduct::kBefore] = launch.outputs[ops::ActivatedLinear::kBefore].data;
  if (is_fp8(product.operands)) {
    operands.tensors[MatrixProduct::kLeftScale] = launch.inputs[ops::Fp8Product::kLeftScale].data;
    operands.tensors[MatrixProduct::kRightScale] = launch.inputs[ops::Fp8Product::kRightScale].data;
  }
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
