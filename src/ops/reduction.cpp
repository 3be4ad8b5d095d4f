#include "lockstep/ops/reduction.h"

namespace lockstep::ops {

Types Accumulate::infer(const InputTypes& in) const {
  in.allow(kRestart, "the restart flag", i32({1}));
  return {in.expect(kTerm, "the term", in.expect(kTotal, "the total", f32(in[kTotal].shape)))};
}

}  // namespace lockstep::ops
