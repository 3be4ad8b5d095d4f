#pragma once

#include <functional>
#include <string>
#include <vector>

#include "lockstep/device/backend.h"
#include "lockstep/selftest/example.h"
#include "lockstep/selftest/reference.h"

namespace lockstep::selftest {

/// How far an element may lie from the reference. A tensor's scale is its largest finite magnitude. On top of this, an
/// element of a 16-bit tensor may be off by its own rounding: 2^-8 of itself in bf16, and 2^-11 in f16. Integers,
/// infinities and NaNs must match.
struct Tolerance {
  /// For f32 arithmetic, as a share of the scale. A sum of n terms is off by about sqrt(n) 2^-24, and n stays below
  /// 1e4.
  double arithmetic = 1e-5;
  /// How many 16-bit intermediates lie between the inputs and a result. Each allows one rounding of the scale.
  int inner_roundings = 0;
  /// Further roundings that NVIDIA's libraries make and the CPU backend does not. They are allowed on CUDA alone.
  int cuda_roundings = 0;
  /// Further roundings in f16, where a case's count is typical rather than a bound, and f16's inputs round less
  /// luckily.
  int f16_roundings = 0;
};

struct Case {
  std::string name;  ///< "linear/one_row"
  std::function<void(Example&)> build;
  Tolerance tolerance;
  /// Optional. Completes the references where the definition leaves a choice to the backend.
  std::function<void(References&, Backend&, DType precision)> adapt;
  /// If the case runs a collective, its reference holds only for a backend with one rank.
  bool communicates = false;
  bool multiplies_in_fp8 = false;  ///< Except in f32.
  /// A rewrite's case also runs common ops. A job is checked with it only if it uses this op, where one is named.
  std::string_view only_for;

  bool runs_on(const Target& target, DType precision) const;
};

/// The one table of cases, for every backend.
const std::vector<Case>& all_cases();

/// The references to compare a backend with in this case.
References references_for(const Case& test_case, Backend& backend, DType precision);

}  // namespace lockstep::selftest
