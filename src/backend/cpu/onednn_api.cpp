#include "backend/cpu/onednn_api.h"

#include "lockstep/backend/cpu/cpu_backend.h"
#include "lockstep/core/error.h"

namespace lockstep::cpu {
namespace {

bool cpu_has(dnnl::cpu_isa isa) {
  const auto wanted = static_cast<unsigned>(isa);
  return (static_cast<unsigned>(dnnl::get_effective_cpu_isa()) & wanted) == wanted;
}

dnnl::primitive_attr attributes() {
  dnnl::primitive_attr attr;
  attr.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  return attr;
}

/// `hint` is the forward primitive for a backward one, and nothing otherwise.
template <class Primitive, class... Hint>
auto maker(const dnnl::primitive_attr& attr, const Hint&... hint) {
  return [=](const auto&... arguments) {
    try {
#if DNNL_VERSION_MAJOR >= 3
      return typename Primitive::primitive_desc(onednn_engine(), arguments..., hint..., attr);
#else
      return typename Primitive::primitive_desc(typename Primitive::desc(arguments...), attr, onednn_engine(), hint...);
#endif
    } catch (const dnnl::error& error) {
      refuse("oneDNN has no kernel for these shapes ({}); try a smaller train.micro_batch_size", error.what());
    }
  };
}

Layout any_weight_layout(const Layout& weight, const Layout& x) {
#if DNNL_VERSION_MAJOR >= 3
  return {weight.get_dims(), x.get_data_type(), dnnl::memory::format_tag::any};
#else
  return {weight.dims(), x.data_type(), dnnl::memory::format_tag::any};
#endif
}

}  // namespace

Isa best_isa() {
  if (cpu_has(dnnl::cpu_isa::avx512_core)) return Isa::kAvx512;
  return cpu_has(dnnl::cpu_isa::avx2) ? Isa::kAvx2 : Isa::kBaseline;
}

bool onednn_has_fast_bf16() { return cpu_has(dnnl::cpu_isa::avx512_core_bf16); }

const dnnl::engine& onednn_engine() {
  static const dnnl::engine engine(dnnl::engine::kind::cpu, 0);
  return engine;
}

dnnl::primitive_desc_base reorder_primitive(const Layout& from, const Layout& to) {
  return dnnl::reorder::primitive_desc(onednn_engine(), from, onednn_engine(), to, attributes());
}

dnnl::primitive_desc_base matmul_primitive(const Layout& a, const Layout& b, const Layout& bias, const Layout& c,
                                           bool add_to_c) {
  dnnl::primitive_attr attr = attributes();
  if (add_to_c) {
    dnnl::post_ops sum;
    sum.append_sum();
    attr.set_post_ops(sum);
  }
  return maker<dnnl::matmul>(attr)(a, b, bias, c);
}

dnnl::primitive_desc_base convolution_primitive(ConvolutionPass pass, const Layout& x, const Layout& weight,
                                                const Layout& y, const ops::Window& window) {
  constexpr auto kDirect = dnnl::algorithm::convolution_direct;
  const dnnl::memory::dims strides{window.stride, window.stride};
  const dnnl::memory::dims padding{window.padding, window.padding};
  const auto forward = maker<dnnl::convolution_forward>(attributes())(
      dnnl::prop_kind::forward_training, kDirect, x, any_weight_layout(weight, x), y, strides, padding, padding);
  if (pass == ConvolutionPass::kGradInput) {
    return maker<dnnl::convolution_backward_data>(attributes(), forward)(kDirect, x, weight, y, strides, padding,
                                                                         padding);
  }
  if (pass == ConvolutionPass::kGradWeight) {
    return maker<dnnl::convolution_backward_weights>(attributes(), forward)(kDirect, x, weight, y, strides, padding,
                                                                            padding);
  }
  return static_cast<const dnnl::primitive_desc_base&>(forward);
}

}  // namespace lockstep::cpu
