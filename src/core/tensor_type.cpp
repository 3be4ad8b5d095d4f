#include "lockstep/core/tensor_type.h"

namespace lockstep {

std::string to_string(DType dtype) {
  static constexpr std::array kNames{"nothing", "f32", "bf16", "u8", "i32", "i64", "f16", "e4m3", "e5m2"};
  return kNames.at(static_cast<std::size_t>(dtype));
}

std::string to_string(const TensorType& type) {
  return to_string(type.dtype) + (type.present() ? to_string(type.shape) : "");
}

}  // namespace lockstep
