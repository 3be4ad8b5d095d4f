#pragma once

#include "lockstep/core/bfloat16.h"
#include "lockstep/device/launch.h"

/// Kernels that are written once for all backends, for ops that take little of a step. Each is a struct whose
/// operator()(index) computes one element, with no workspace. `run(op, launch, for_each)` binds it to a launch, and the
/// backend's for_each(count, kernel) calls it on all its threads.
namespace lockstep::portable {

/// An f32 or bf16 tensor.
class Floats {
 public:
  explicit Floats(const Tensor& tensor) : data_(tensor.data), narrow_(tensor.type.dtype == DType::kBF16) {}

  KERNEL_FN float operator[](int64_t at) const {
    return narrow_ ? to_float(static_cast<const BFloat16*>(data_)[at]) : static_cast<const float*>(data_)[at];
  }

  KERNEL_FN void set(int64_t at, float value) const {
    if (narrow_) {
      static_cast<BFloat16*>(data_)[at] = to_bfloat16(value);
    } else {
      static_cast<float*>(data_)[at] = value;
    }
  }

 private:
  void* data_;
  bool narrow_;
};

}  // namespace lockstep::portable
