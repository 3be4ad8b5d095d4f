#pragma once

#include <cstdint>
#include <string>

#include "lockstep/core/shape.h"

namespace lockstep {

/// kAbsent is the type of an optional input or output that is left out. kF16 occurs only in files.
enum class DType : std::uint8_t { kAbsent, kF32, kBF16, kU8, kI32, kI64, kF16 };

constexpr int64_t size_of(DType dtype) {
  switch (dtype) {
    case DType::kAbsent:
      return 0;
    case DType::kU8:
      return 1;
    case DType::kBF16:
    case DType::kF16:
      return 2;
    case DType::kF32:
    case DType::kI32:
      return 4;
    case DType::kI64:
      return 8;
  }
  return 0;
}

constexpr bool is_floating(DType dtype) { return dtype == DType::kF32 || dtype == DType::kBF16; }

struct TensorType {
  DType dtype = DType::kAbsent;
  Shape shape;

  bool present() const { return dtype != DType::kAbsent; }
  int64_t bytes() const { return size_of(dtype) * shape.elements(); }
  bool operator==(const TensorType&) const = default;
};

inline TensorType f32(const Shape& shape) { return {DType::kF32, shape}; }
inline TensorType i32(const Shape& shape) { return {DType::kI32, shape}; }
inline TensorType i64(const Shape& shape) { return {DType::kI64, shape}; }

/// Formats an element type as "bf16".
std::string to_string(DType dtype);
/// Formats a tensor type as "bf16[64,28,28,512]".
std::string to_string(const TensorType& type);

}  // namespace lockstep
