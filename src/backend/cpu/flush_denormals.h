#pragma once

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

namespace lockstep::cpu {

/// While this object lives, OpenMP's threads treat denormal numbers as zero. Tiny probabilities and decayed moments are
/// often denormal, and on some x86 CPUs each costs over a hundred cycles.
class FlushDenormals {
 public:
  FlushDenormals() { set(true); }
  ~FlushDenormals() { set(false); }
  FlushDenormals(const FlushDenormals&) = delete;
  FlushDenormals& operator=(const FlushDenormals&) = delete;

 private:
  static void set([[maybe_unused]] bool flush) {
#ifdef __x86_64__
    constexpr unsigned kFlushOutputsAndInputs = 0x8040;
#pragma omp parallel
    _mm_setcsr(flush ? _mm_getcsr() | kFlushOutputsAndInputs : _mm_getcsr() & ~kFlushOutputsAndInputs);
#endif
  }
};

}  // namespace lockstep::cpu
