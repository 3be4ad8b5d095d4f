#include "lockstep/ops/window.h"

#include "lockstep/core/error.h"

namespace lockstep::ops {

Shape Window::slide(const Shape& input, int64_t channels) const {
  const auto places = [&](int64_t extent) {
    const int64_t travel = extent + 2 * int64_t{padding} - size;
    if (travel < 0) refuse("a {0}x{0} window does not fit in {1}; use larger images", size, to_string(input));
    return travel / stride + 1;
  };
  return {input[0], places(input[1]), places(input[2]), channels};
}

}  // namespace lockstep::ops
