#include "backend/cpu/onednn_api.h"

#include <string_view>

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

/// Steps on to oneDNN's best kernel without `avoided` in its name. An empty text avoids none.
template <class Description>
Description best_without(std::string_view avoided, Description description) {
  while (!avoided.empty() && std::string_view(description.impl_info_str()).find(avoided) != std::string_view::npos) {
    if (!description.next_impl()) fail("oneDNN has only {} kernels for these shapes, and they are unsafe", avoided);
  }
  return description;
}

/// `hint` is the forward primitive for a backward one, and nothing otherwise.
template <class Primitive, class... Hint>
auto maker(const dnnl::primitive_attr& attr, std::string_view avoided, const Hint&... hint) {
  return [=](const auto&... arguments) {
    try {
#if DNNL_VERSION_MAJOR >= 3
      return best_without(avoided, typename Primitive::primitive_desc(onednn_engine(), arguments..., hint..., attr));
#else
      const typename Primitive::desc operation(arguments...);
      return best_without(avoided, typename Primitive::primitive_desc(operation, attr, onednn_engine(), hint...));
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

/// oneDNN's 1x1 kernels gather a strided image into scratch memory, and overrun it when the channels do not fill a
/// vector. The results are then silently wrong, so its general kernels take such convolutions.
std::string_view unsafe_kernels(const Layout& x, const ops::Window& window) {
  constexpr int64_t kWidestVector = 16;
#if DNNL_VERSION_MAJOR >= 3
  const int64_t channels = x.get_dims()[1];
#else
  const int64_t channels = x.dims()[1];
#endif
  return window.stride > 1 && channels % kWidestVector != 0 ? "1x1" : "";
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
  return maker<dnnl::matmul>(attr, "")(a, b, bias, c);
}

dnnl::primitive_desc_base convolution_primitive(ConvolutionPass pass, const Layout& x, const Layout& weight,
                                                const Layout& y, const ops::Window& window) {
  constexpr auto kDirect = dnnl::algorithm::convolution_direct;
  const dnnl::memory::dims strides{window.stride, window.stride};
  const dnnl::memory::dims padding{window.padding, window.padding};
  const std::string_view avoided = unsafe_kernels(x, window);
  const auto forward = maker<dnnl::convolution_forward>(attributes(), avoided)(
      dnnl::prop_kind::forward_training, kDirect, x, any_weight_layout(weight, x), y, strides, padding, padding);
  if (pass == ConvolutionPass::kGradInput) {
    return maker<dnnl::convolution_backward_data>(attributes(), avoided, forward)(kDirect, x, weight, y, strides,
                                                                                  padding, padding);
  }
  if (pass == ConvolutionPass::kGradWeight) {
    return maker<dnnl::convolution_backward_weights>(attributes(), avoided, forward)(kDirect, x, weight, y, strides,
                                                                                     padding, padding);
  }
  return static_cast<const dnnl::primitive_desc_base&>(forward);
}

std::string onednn_version() {
  const dnnl::version_t& version = *dnnl::version();
  return fmt::format("{}.{}.{}", version.major, version.minor, version.patch);
}

}  // namespace lockstep::cpu
