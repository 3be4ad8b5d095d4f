#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "backend/cpu/onednn_api.h"
#include "lockstep/device/launch.h"

namespace lockstep::cpu {

/// A tensor as oneDNN sees it, and where a launch will find it.
struct Operand {
  enum class Place : std::uint8_t { kInput, kOutput, kWorkspace };
  Place place;
  int64_t at;  ///< A slot, or an offset in the workspace.
  Layout layout;
  Layout widened;  ///< For a node's tensor: the same order of elements in f32.
};

/// One primitive with the reorders that bring its operands into, and out of, the layouts and types that it wants.
/// Repacking a weight right before its use leaves it in the cache, and needs no packed copy that lives between steps.
class OneDnnRecipe {
 public:
  explicit OneDnnRecipe(dnnl::primitive_desc_base primitive);

  /// `argument` is a DNNL_ARG_ constant.
  void reads(int argument, const Operand& operand);
  /// With `initial`, the primitive finds those values in its destination.
  void writes(int argument, const Operand& operand, const std::optional<Operand>& initial = {});

  int64_t workspace_bytes() const { return workspace_bytes_; }
  /// Generates the code and fixes the addresses.
  std::function<void()> bind(const Launch& launch) const;

 private:
  struct Step {
    dnnl::primitive_desc_base primitive;  // Empty for a step that only converts between bf16 and f32.
    std::vector<std::pair<int, Operand>> arguments;
  };

  Operand reserve(const Layout& layout);
  Step step(dnnl::primitive_desc_base primitive);
  Step reorder(const Operand& from, const Operand& to);
  /// The operand itself if the primitive can take it as it is, else room in the workspace.
  Operand pass(int argument, const Operand& operand);

  int64_t workspace_bytes_ = 0;
  std::vector<Step> before_;
  Step main_;
  std::vector<Step> after_;
};

}  // namespace lockstep::cpu
