#include "lockstep/graph/op.h"

#include "lockstep/core/error.h"

namespace lockstep {

const TensorType& InputTypes::floating(int slot, std::string_view what, std::optional<int> rank) const {
  const TensorType& type = types_[slot];
  if (!is_floating(type.dtype) || type.shape.rank() == 0) {
    refuse("{} must be an f32, bf16 or f16 tensor, got {}", what, to_string(type));
  }
  if (rank && type.shape.rank() != *rank) refuse("{} must have {} axes, got {}", what, *rank, to_string(type));
  return type;
}

const TensorType& InputTypes::expect(int slot, std::string_view what, const TensorType& expected) const {
  if (types_[slot] != expected) refuse("{} must be {}, got {}", what, to_string(expected), to_string(types_[slot]));
  return types_[slot];
}

const TensorType& InputTypes::allow(int slot, std::string_view what, const TensorType& expected) const {
  return types_[slot].present() ? expect(slot, what, expected) : types_[slot];
}

}  // namespace lockstep
