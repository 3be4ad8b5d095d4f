#pragma once

#include <oneapi/dnnl/dnnl.hpp>

#include "lockstep/ops/window.h"

/// The calls that differ between oneDNN 2 and 3. All primitives take their scratch memory from the caller.
namespace lockstep::cpu {

using Layout = dnnl::memory::desc;

const dnnl::engine& onednn_engine();

/// Whether the CPU multiplies bf16 in hardware.
bool onednn_has_fast_bf16();

dnnl::primitive_desc_base reorder_primitive(const Layout& from, const Layout& to);

/// c = a * b + bias, where `bias` may be empty. With `add_to_c`, the old c is added too.
dnnl::primitive_desc_base matmul_primitive(const Layout& a, const Layout& b, const Layout& bias, const Layout& c,
                                           bool add_to_c);

enum class ConvolutionPass { kForward, kGradInput, kGradWeight };

/// The three layouts stand for the tensors or for their gradients, as the pass requires.
dnnl::primitive_desc_base convolution_primitive(ConvolutionPass pass, const Layout& x, const Layout& weight,
                                                const Layout& y, const ops::Window& window);

/// The version of the loaded library, such as "2.6.3".
std::string onednn_version();

}  // namespace lockstep::cpu
