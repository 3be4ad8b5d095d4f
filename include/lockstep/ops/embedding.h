#pragma once

#include <array>

#include "lockstep/graph/op.h"

namespace lockstep::ops {

/// ids i32[...], table [V, C] -> [..., C]. Whoever supplies the ids keeps them below V. A negative one is padding,
/// and gives zeros.
struct Embedding {
  static constexpr std::string_view kName = "embedding";
  enum Input { kIds, kTable, kAddend, kInputs };
  enum Output { kY };
  static constexpr std::array kAliases{may_overwrite(kY, kAddend)};

  Types infer(const InputTypes& in) const;
  void differentiate(Backward& backward) const;
};

/// -> f32[table_rows, C]
struct EmbeddingGrad {
  static constexpr std::string_view kName = "embedding_grad";
  enum Input { kDy, kIds, kAddend, kInputs };
  enum Output { kDtable };
  static constexpr std::array kAliases{may_overwrite(kDtable, kAddend)};

  int64_t table_rows = 0;

  Types infer(const InputTypes& in) const;
};

/// An i32 tensor that counts 0, 1, 2, ... along its last axis.
struct Iota {
  static constexpr std::string_view kName = "iota";
  enum Input { kInputs };
  enum Output { kY };

  Shape shape;

  Types infer(const InputTypes& /*in*/) const { return {i32(shape)}; }
};

}  // namespace lockstep::ops
