#pragma once

#include <array>

#include "lockstep/graph/op.h"

namespace lockstep::ops {

/// A view of x in another shape.
struct Reshape {
  static constexpr std::string_view kName = "reshape";
  enum Input { kX, kInputs };
  enum Output { kY };
  static constexpr std::array kAliases{view_of(kY, kX)};

  Shape shape;

  Types infer(const InputTypes& in) const;
  void differentiate(Backward& backward) const;
};

/// A view of x through which no gradient flows.
struct StopGradient {
  static constexpr std::string_view kName = "stop_gradient";
  enum Input { kX, kInputs };
  enum Output { kY };
  static constexpr std::array kAliases{view_of(kY, kX)};

  Types infer(const InputTypes& in) const { return {in[kX]}; }
  void differentiate(Backward& /*backward*/) const {}
};

}  // namespace lockstep::ops
