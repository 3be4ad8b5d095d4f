#pragma once

#include "lockstep/graph/op.h"

/// Ops that choose among a row's columns. Of equal ones the first wins, and a NaN loses to all.
namespace lockstep::ops {

/// x [..., V] -> i32[...]: each row's largest column. A row of zeros is padding, and gives -1.
struct ArgMax {
  static constexpr std::string_view kName = "arg_max";
  enum Input { kX, kInputs };
  enum Output { kColumns };

  Types infer(const InputTypes& in) const { return {i32(in.floating(kX, "the input").shape.without_back())}; }
};

/// x f32[N, V] -> `columns` i32[N, k]: each row's k largest, from the largest down. Over the first `real_rows` i32[1]
/// rows, `sum` f32[1] is `weight` times the chosen values, and `uses` f32[V] counts how often each column is chosen.
struct TopK {
  static constexpr std::string_view kName = "top_k";
  enum Input { kX, kRealRows, kInputs };
  enum Output { kColumns, kSum, kUses };

  int64_t k = 1;
  float weight = 1;

  Types infer(const InputTypes& in) const;
  void differentiate(Backward& backward) const;
};

struct TopKGrad {
  static constexpr std::string_view kName = "top_k_grad";
  enum Input { kDsum, kColumns, kRealRows, kInputs };
  enum Output { kDx };

  int64_t width = 1;
  float weight = 1;

  Types infer(const InputTypes& in) const { return {f32(in[kColumns].shape.with_back(width))}; }
};

/// The classes fall into `groups` runs, class c into number c * groups / V. Of logits [..., V], each row keeps the
/// group of its label, i32[...], and gets `fill` elsewhere.
struct KeepGroup {
  static constexpr std::string_view kName = "keep_group";
  enum Input { kLogits, kLabels, kInputs };
  enum Output { kY };

  int64_t groups = 1;
  float fill = -1e9F;

  Types infer(const InputTypes& in) const;
  void differentiate(Backward& backward) const;
};

}  // namespace lockstep::ops
