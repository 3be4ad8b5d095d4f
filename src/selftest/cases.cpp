#include "lockstep/selftest/cases.h"

#include <algorithm>

#include "selftest/families.h"

namespace lockstep::selftest {
namespace {

const Table& the_table() {
  static const Table table = [] {
    Table made;
    for (const auto add_family :
         {add_elementwise,   add_layout,    add_linear,     add_quantized,  add_convolution, add_depthwise,
          add_pooling,       add_vision,    add_batch_norm, add_layer_norm, add_embedding,   add_tokens,
          add_attention,     add_hashing,   add_rotary,     add_decoding,   add_choosing,    add_pointer,
          add_cross_entropy, add_reduction, add_update,     add_loss_scale, add_fusions,     add_fp8}) {
      add_family(made);
    }
    return made;
  }();
  return table;
}

}  // namespace

void Table::define(std::string_view op, void (*reference)(Call&)) { references[op] = reference; }

void Table::add(const char* name, std::function<void(Example&)> build, Tolerance tolerance) {
  cases.push_back({name, std::move(build), tolerance});
}

void Table::add_communicating(const char* name, std::function<void(Example&)> build, Tolerance tolerance) {
  cases.push_back({.name = name, .build = std::move(build), .tolerance = tolerance, .communicates = true});
}

void Table::restrict_to(std::string_view op, std::string_view prefix) {
  for (Case& test_case : cases) {
    if (test_case.name.starts_with(prefix)) test_case.only_for = op;
  }
}

Real log_sum_exp(const Reals& values) {
  const double peak = std::ranges::max(values, {}, &Real::value).value;
  Real sum;
  for (const Real& value : values) sum += exp(value - peak);
  return peak + ln(sum);
}

void add_bypass(Example& example, const Value& x) { example.seed("bypass", x); }

const std::vector<Case>& all_cases() { return the_table().cases; }

bool Case::runs_on(const Target& target, DType precision) const {
  return !multiplies_in_fp8 || precision == DType::kF32 || target.has_fp8();
}

References references_for(const Case& test_case, Backend& backend, DType precision) {
  References references = the_table().references;
  if (test_case.adapt) test_case.adapt(references, backend, precision);
  return references;
}

}  // namespace lockstep::selftest
