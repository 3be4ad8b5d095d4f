#pragma once

#include <limits>

#include "lockstep/selftest/cases.h"

/// Each op family has a file with its references and its cases. Sizes avoid multiples of any vector width, and the
/// large ones span several of the blocks in which kernels share out work.
namespace lockstep::selftest {

constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();
constexpr double kInfinity = std::numeric_limits<double>::infinity();

struct Table {
  References references;
  std::vector<Case> cases;

  void define(std::string_view op, void (*reference)(Call&));
  void add(const char* name, std::function<void(Example&)> build, Tolerance tolerance = {});
  /// For a case that runs a collective.
  void add_communicating(const char* name, std::function<void(Example&)> build, Tolerance tolerance = {});
  /// Sets `only_for` in the cases so far whose names start with `prefix`.
  void restrict_to(std::string_view op, std::string_view prefix);
};

void add_attention(Table& table);
void add_batch_norm(Table& table);
void add_choosing(Table& table);
void add_convolution(Table& table);
void add_cross_entropy(Table& table);
void add_decoding(Table& table);
void add_depthwise(Table& table);
void add_elementwise(Table& table);
void add_embedding(Table& table);
void add_fp8(Table& table);
void add_fusions(Table& table);
void add_hashing(Table& table);
void add_layer_norm(Table& table);
void add_layout(Table& table);
void add_linear(Table& table);
void add_loss_scale(Table& table);
void add_pointer(Table& table);
void add_pooling(Table& table);
void add_quantized(Table& table);
void add_reduction(Table& table);
void add_rotary(Table& table);
void add_tokens(Table& table);
void add_update(Table& table);
void add_vision(Table& table);

/// `values` must not be empty.
Real log_sum_exp(const Reals& values);

/// Starts the backward pass from x too, as a residual connection does. The op's gradient then takes an addend.
void add_bypass(Example& example, const Value& x);

}  // namespace lockstep::selftest
