#include "backend/cpu/expansion.h"

#include "lockstep/graph/state.h"
#include "lockstep/ops/all.h"

namespace lockstep::cpu {
namespace {

using Tensors = std::vector<Tensor>;

class Expander {
 public:
  explicit Expander(const Launch& whole) : whole_(whole) {}

  Tensor temporary(const TensorType& type) {
    const Tensor tensor{at_end(), type};
    expansion_.bytes += round_up(type.bytes(), kTensorAlignment);
    return tensor;
  }

  /// Inputs that are not given are left out.
  void add(const Op& op, Tensors inputs, Tensors outputs) {
    inputs.resize(op.input_count());
    expansion_.launches.push_back({op, std::move(inputs), std::move(outputs), nullptr, whole_.path});
  }

  template <class T>
  void add(const T& op, Tensors inputs, Tensors outputs) {
    add(Op(op), std::move(inputs), std::move(outputs));
  }

  void copy(const Tensor& to, const Tensor& from) { add(ops::CopyInto{}, {to, from}, {to}); }

  Expansion finish() {
    for (Launch& launch : expansion_.launches) launch.workspace = at_end();
    return std::move(expansion_);
  }

 private:
  /// A launch that is only being measured has no addresses.
  std::byte* at_end() const { return whole_.workspace != nullptr ? whole_.workspace + expansion_.bytes : nullptr; }

  const Launch& whole_;
  Expansion expansion_;
};

bool is_narrow(const Tensor& tensor) { return is_emulated(tensor) || tensor.type.dtype == DType::kBF16; }

void add_norm_gradients(Expander& steps, const ops::LayerNormGrad& op, const Tensors& in, const Tensors& out) {
  using Self = ops::LayerNormGrad;
  // The input's gradient comes second, since it may overwrite dy.
  steps.add(ops::LayerNormGradParameters{}, in, {out[Self::kDgain], out[Self::kDbias]});
  steps.add(ops::LayerNormGradInput{op.centres}, in, {out[Self::kDx], {}});
  if (op.sums_columns) steps.add(ops::ColumnSum{}, {out[Self::kDx]}, {out[Self::kSums]});
}

void add_loss_and_gradient(Expander& steps, const ops::CrossEntropy& loss, const Tensors& in, const Tensors& out) {
  using Self = ops::CrossEntropyWithGrad;
  steps.add(loss, in, {out.begin(), out.begin() + Self::kDlogits});
  steps.add(ops::CrossEntropyGrad{loss.classes, loss.smoothing, loss.first_label},
            {in[Self::kDloss], in[Self::kLogits], in[Self::kLabels], out[Self::kLogSumExp]}, {out[Self::kDlogits]});
}

void add_activated_linear(Expander& steps, const ops::ActivatedLinear& op, const Tensors& in, const Tensors& out) {
  using Self = ops::ActivatedLinear;
  const Tensor& y = out[Self::kY];
  if (op.activation == Self::Activation::kGelu) {
    steps.add(ops::Linear{}, in, {out[Self::kBefore]});
    steps.add(ops::Gelu{}, {out[Self::kBefore]}, {y, {}});
  } else {
    steps.add(ops::Linear{}, in, {y});
    steps.add(ops::ReluGrad{}, {y, y}, {y});  // y where y is positive.
  }
}

void add_pooled_norm_gradient(Expander& steps, const ops::NormPoolGrad& op, Tensors in, const Tensors& out) {
  using Self = ops::NormPoolGrad;
  const Tensor dy = steps.temporary(in[Self::kX].type);
  steps.add(ops::MaxPoolGrad{op.window, dy.shape()}, {in[Self::kDy], in[Self::kWinners]}, {dy});
  in[Self::kDy] = dy;
  steps.add(ops::BatchNormGradInput{}, in, out);
}

/// The scales are powers of two, so multiplying one factor by both is exact.
void add_fp8_product(Expander& steps, const Tensors& in, const Tensors& out) {
  using Self = ops::Fp8Product;
  const Tensor left = steps.temporary(f32(in[Self::kLeft].shape()));
  const Tensor right = steps.temporary(f32(in[Self::kRight].shape()));
  steps.copy(left, in[Self::kLeft]);
  steps.copy(right, in[Self::kRight]);
  const Tensor smaller{(left.elements() < right.elements() ? left : right).data,
                       f32({1, std::min(left.elements(), right.elements())})};
  for (const int scale : {Self::kLeftScale, Self::kRightScale})
    steps.add(ops::ScaleSamples{}, {smaller, in[scale]}, {smaller});
  const Tensor& result = out[Self::kResult];
  const Tensor sums = is_narrow(result) ? steps.temporary(f32(result.shape())) : result;
  const bool copies_addend = is_narrow(in[Self::kAddend]);
  if (copies_addend) steps.copy(sums, in[Self::kAddend]);
  steps.add(ops::Linear{}, {left, right, in[Self::kBias], copies_addend ? sums : in[Self::kAddend]}, {sums});
  if (is_narrow(result)) steps.copy(result, sums);
}

}  // namespace

bool is_emulated(const Tensor& tensor) { return tensor.type.dtype == DType::kF16 || is_fp8(tensor.type.dtype); }

Expansion widen(const Launch& launch) {
  Expander steps(launch);
  Tensors in = launch.inputs;
  for (Tensor& input : in) {
    if (!is_narrow(input)) continue;
    const Tensor narrow = std::exchange(input, steps.temporary(f32(input.shape())));
    steps.copy(input, narrow);
  }
  Tensors out = launch.outputs;
  for (int slot = 0; slot < std::ssize(out); ++slot) {
    if (!is_narrow(out[slot])) continue;
    // The copies are ours to overwrite, and an update has to start from its input.
    for (const Alias& alias : launch.op.aliases()) {
      if (alias.output == slot && launch.inputs[alias.input].type == out[slot].type) out[slot] = in[alias.input];
    }
    if (is_narrow(out[slot])) out[slot] = steps.temporary(f32(out[slot].shape()));
  }
  steps.add(launch.op, in, out);
  for (std::size_t slot = 0; slot < out.size(); ++slot) {
    if (is_narrow(launch.outputs[slot])) steps.copy(launch.outputs[slot], out[slot]);
  }
  return steps.finish();
}

std::optional<Expansion> take_apart(const Launch& launch) {
  const auto& [op, in, out, workspace, path] = launch;
  Expander steps(launch);
  if (const std::optional<int> slot = op.peak_slot(); slot && out[*slot].type.present()) {
    Tensors others = out;
    others[*slot] = {};
    steps.add(op.with_peak(false), in, others);
    steps.add(ops::Peak{}, {out.front()}, {out[*slot]});
  } else if (const auto* gelu = op.as<ops::GeluGrad>(); gelu != nullptr && gelu->sums_columns) {
    steps.add(ops::GeluGrad{gelu->exact}, in, {out.front(), {}, {}});
    steps.add(ops::ColumnSum{}, {out.front()}, {out[ops::GeluGrad::kSums]});
  } else if (const auto* norm = op.as<ops::LayerNormGrad>()) {
    add_norm_gradients(steps, *norm, in, out);
  } else if (const auto* entropy = op.as<ops::CrossEntropyWithGrad>()) {
    add_loss_and_gradient(steps, entropy->loss, in, out);
  } else if (const auto* linear = op.as<ops::ActivatedLinear>()) {
    add_activated_linear(steps, *linear, in, out);
  } else if (const auto* pool = op.as<ops::NormPoolGrad>()) {
    add_pooled_norm_gradient(steps, *pool, in, out);
  } else if (is_one_of<ops::Fp8Product>(op)) {
    add_fp8_product(steps, in, out);
  } else {
    return {};
  }
  return steps.finish();
}

}  // namespace lockstep::cpu
