#pragma once

#include <cstdint>
#include <string>

#include "lockstep/core/shape.h"

namespace lockstep {

/// kAbsent is the type of an optional input or output that is left out. kE4M3 and kE5M2 are the two kinds of fp8.
enum class DType : std::uint8_t { kAbsent, kF32, kBF16, kU8, kI32, kI64, kF16, kE4M3, kE5M2 };

constexpr int64_t size_of(DType dtype) {
  switch (dtype) {
    case DType::kAbsent:
      return 0;
    case DType::kU8:
    case DType::kE4M3:
    case DType::kE5M2:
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

/// Whether activations and weights can have this type. Only matrix products read fp8.
constexpr bool is_floating(DType dtype) {
  return dtype == DType::kF32 || dtype == DType::kBF16 || dtype == DType::kF16;
}
constexpr bool is_fp8(DType dtype) { return dtype == DType::kE4M3 || dtype == DType::kE5M2; }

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
