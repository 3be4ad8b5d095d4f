#include "onnx/translate.h"

#include <cmath>
#include <numbers>
#include <numeric>

#include "lockstep/core/error.h"
#include "lockstep/ops/all.h"
#include "lockstep/ops/views.h"

namespace lockstep::onnx_export {
namespace {

Attributes attributes_of(const ops::Window& window) {
  return {{"kernel_shape", Integers(2, window.size)},
          {"strides", Integers(2, window.stride)},
          {"pads", Integers(4, window.padding)}};
}

/// The rule for each op that a model of images uses.
struct Translation {
  std::string input(int slot) const { return values.name_of(in[slot]); }
  std::string reshape(const std::string& x, Integers shape) const {
    shape.front() = -1;
    return values.add("Reshape", {x, values.integers(std::move(shape))});
  }
  std::string plus(const std::string& x, int optional_slot) const {
    return in[optional_slot] ? values.add("Add", {x, input(optional_slot)}) : x;
  }
  std::string slice(const std::string& x, int64_t axis, int64_t first, int64_t end) const {
    return values.add("Slice", {x, values.integers({first}), values.integers({end}), values.integers({axis})});
  }

  void operator()(const ops::Fill& op) const {
    values.define_constant(out, path, std::vector(op.shape.elements(), op.value));
  }

  void operator()(const ops::Iota& op) const {
    Integers counting(op.shape.elements());
    std::iota(counting.begin(), counting.end(), 0);
    values.define(out, reshape(values.integers(counting), extents_of(op.shape)));
  }

  void operator()(const OneOf<ops::Reshape, ops::StopGradient> auto& /*op*/) const {
    if (values.is_constant(in[0]))
      return values.define_constant(out, values.constant_name(in[0]), values.constant(in[0]));
    values.define(out, reshape(input(0), extents_of(out.shape())));
  }

  void operator()(const ops::SwapAxes& /*op*/) const {
    const Shape& shape = in[0].shape();
    if (values.is_constant(in[0]))
      return values.define_constant(out, values.constant_name(in[0]),
                                    swapped(values.constant(in[0]), shape[1], shape[2], shape[3]));
    values.define(out, values.add("Transpose", {input(0)}, {{"perm", Integers{0, 2, 1, 3}}}));
  }

  void operator()(const ops::Slice& op) const {
    const Shape& shape = in[ops::Slice::kX].shape();
    const int64_t first = std::max<int64_t>(op.first, 0);
    const int64_t end = std::min(op.first + op.length, shape[1]);
    std::string y = end - first < shape[1] ? slice(input(ops::Slice::kX), 1, first, end) : input(ops::Slice::kX);
    if (op.factor != 1) y = values.add("Mul", {y, values.number(op.factor)});
    if (end - first < op.length) {
      Integers pads(2 * static_cast<std::size_t>(shape.rank()));
      pads[1] = first - op.first;
      pads[shape.rank() + 1] = op.first + op.length - end;
      y = values.add("Pad", {y, values.integers(pads)});
    }
    values.define(out, plus(y, ops::Slice::kAddend));
  }

  void operator()(const ops::Add& /*op*/) const { values.define(out, plus(input(ops::Add::kLeft), ops::Add::kRight)); }

  void operator()(const ops::Gelu& op) const {
    if (!op.exact) fail("{}: only the exact GELU can be exported", path);
    const std::string erf =
        values.add("Erf", {values.add("Div", {input(0), values.number(std::numbers::sqrt2_v<float>)})});
    const std::string twice = values.add("Mul", {input(0), values.add("Add", {erf, values.number(1)})});
    values.define(out, values.add("Mul", {twice, values.number(0.5F)}));
  }

  void operator()(const ops::Linear& /*op*/) const {
    const Value& weight = in[ops::Linear::kWeight];
    const Shape& shape = weight.shape();
    const std::string transposed = values.is_constant(weight)
                                       ? values.swapped_constant(weight, shape[0], shape[1], {shape[1], shape[0]})
                                       : values.add("Transpose", {values.name_of(weight)});
    values.define(out, plus(plus(values.add("MatMul", {input(ops::Linear::kX), transposed}), ops::Linear::kBias),
                            ops::Linear::kAddend));
  }

  void operator()(const ops::Embedding& /*op*/) const {
    values.define(out, plus(values.add("Gather", {input(ops::Embedding::kTable), input(ops::Embedding::kIds)}),
                            ops::Embedding::kAddend));
  }

  void operator()(const ops::TopK& op) const {
    values.define(out, values.add("TopK", {input(ops::TopK::kX), values.integers({op.k})}, {}, /*outputs=*/2));
  }

  void operator()(const ops::Convolution& op) const {
    const Shape& shape = in[ops::Convolution::kWeight].shape();
    const std::string weight = values.swapped_constant(in[ops::Convolution::kWeight], shape[1] * shape[2], shape[3],
                                                       {shape[0], shape[3], shape[1], shape[2]});
    values.define_channels_first(out,
                                 values.add("Conv", {values.channels_first(in[0]), weight}, attributes_of(op.window)));
  }

  void operator()(const ops::Depthwise& op) const {
    const Shape& shape = in[ops::Depthwise::kFilters].shape();
    const std::string weight =
        values.swapped_constant(in[ops::Depthwise::kFilters], shape[0], shape[1], {shape[1], 1, op.size, op.size});
    Attributes attributes = attributes_of({op.size, 1, op.size / 2});
    attributes["group"] = shape[1];
    values.define_channels_first(
        out, values.add("Conv", {values.channels_first(in[0]), weight, input(ops::Depthwise::kBias)}, attributes));
  }

  void operator()(const ops::MaxPool& op) const {
    values.define_channels_first(out, values.add("MaxPool", {values.channels_first(in[0])}, attributes_of(op.window)));
  }

  void operator()(const ops::GlobalAveragePool& /*op*/) const {
    values.define(out, values.add("Flatten", {values.add("GlobalAveragePool", {values.channels_first(in[0])})}));
  }

  void operator()(const ops::BatchNormInference& op) const {
    using Self = ops::BatchNormInference;
    // With no epsilon it is nn::scale_channels().
    if (op.epsilon == 0) return values.define(out, values.add("Mul", {input(Self::kX), input(Self::kGain)}));
    std::string y = values.add("BatchNormalization",
                               {values.channels_first(in[Self::kX]), input(Self::kGain), input(Self::kBias),
                                input(Self::kMean), input(Self::kVariance)},
                               {{"epsilon", op.epsilon}});
    if (in[Self::kResidual]) y = values.add("Add", {y, values.channels_first(in[Self::kResidual])});
    values.define_channels_first(out, op.relu ? values.add("Relu", {y}) : y);
  }

  void operator()(const ops::LayerNorm& op) const {
    using Self = ops::LayerNorm;
    const std::string x = input(Self::kX);
    if (op.centres)
      return values.define(out, values.add("LayerNormalization", {x, input(Self::kGain), input(Self::kBias)},
                                           {{"epsilon", op.epsilon}}));
    const std::string squares = values.add("ReduceMean", {values.add("Mul", {x, x})}, {{"axes", Integers{-1}}});
    const std::string rms = values.add("Sqrt", {values.add("Add", {squares, values.number(op.epsilon)})});
    values.define(out, values.add("Mul", {values.add("Div", {x, rms}), input(Self::kGain)}));
  }

  /// A model of images packs its queries, keys and values, and masks nothing.
  void operator()(const ops::Attention& op) const {
    const Shape& shape = out.shape();
    const int64_t depth = shape[2] / op.options.heads;
    const auto by_head = [&](int64_t part, const Integers& order) {
      const std::string columns = slice(input(ops::Attention::kQueries), 2, part * shape[2], (part + 1) * shape[2]);
      return values.add("Transpose", {reshape(columns, {1, shape[1], op.options.heads, depth})}, {{"perm", order}});
    };
    const std::string products = values.add("MatMul", {by_head(0, {0, 2, 1, 3}), by_head(1, {0, 2, 3, 1})});
    const std::string scores = values.add("Mul", {products, values.number(1 / std::sqrt(static_cast<float>(depth)))});
    const std::string y = values.add("MatMul", {values.add("Softmax", {scores}), by_head(2, {0, 2, 1, 3})});
    values.define(out, reshape(values.add("Transpose", {y}, {{"perm", Integers{0, 2, 1, 3}}}), extents_of(shape)));
  }

  template <class... Ops>
  bool apply_to_one_of(const Op& op) const {
    return (... || (op.as<Ops>() != nullptr && ((*this)(*op.as<Ops>()), true)));
  }

  Values& values;
  const std::string& path;
  const std::vector<Value>& in;
  const Value& out;
};

}  // namespace

void translate(const Node& node, Values& values) {
  using namespace ops;  // NOLINT(google-build-using-namespace)
  values.enter(node.path);
  const Translation rules{values, node.path, node.inputs, node.outputs.front()};
  if (!rules.apply_to_one_of<Fill, Iota, Reshape, StopGradient, SwapAxes, Slice, Add, Gelu, Linear, Embedding, TopK,
                             Convolution, Depthwise, MaxPool, GlobalAveragePool, BatchNormInference, LayerNorm,
                             Attention>(node.op)) {
    refuse("{}: the op {} has no translation to ONNX; choose another --format", node.path, node.op.name());
  }
}

}  // namespace lockstep::onnx_export
