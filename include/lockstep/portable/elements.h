#pragma once

#include "lockstep/core/small_floats.h"
#include "lockstep/device/launch.h"

/// Kernels that are written once for all backends, for ops that take little of a step. Each is a struct whose
/// operator()(index) computes one element, with no workspace. `run(op, launch, for_each)` binds it to a launch, and the
/// backend's for_each(count, kernel) calls it on all its threads.
///
/// For a kernel that sums along a row, for_each.in_teams(count, kernel) calls operator()(index, team) on every thread
/// of a team, which is a warp on a card. team.each(n, body) shares out the calls body(0) to body(n - 1), team.sum(n,
/// term) does the same and gives all members the total as a double, and team.leads() is true for one member.
namespace lockstep::portable {

/// A tensor of any floating type.
class Floats {
 public:
  Floats(void* data, DType dtype) : data_(data), dtype_(dtype) {}
  explicit Floats(const Tensor& tensor) : Floats(tensor.data, tensor.type.dtype) {}

  KERNEL_FN float operator[](int64_t at) const {
    return with_float_type(dtype_, [&](auto type) { return to_float(static_cast<const decltype(type)*>(data_)[at]); });
  }

  KERNEL_FN void set(int64_t at, float value) const {
    with_float_type(dtype_,
                    [&](auto type) { static_cast<decltype(type)*>(data_)[at] = from_float<decltype(type)>(value); });
  }

 private:
  void* data_;
  DType dtype_;
};

}  // namespace lockstep::portable
