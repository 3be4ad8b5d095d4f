// Preloaded into a rank, which then computes wrongly. Its logarithms are counted in runs of FLIP_RUN, and those of
// every tenth run get one bit flipped.
#include <dlfcn.h>

#include <bit>
#include <cstdint>
#include <cstdlib>

extern "C" float logf(float x) noexcept {
  static const auto logarithm = reinterpret_cast<float (*)(float)>(dlsym(RTLD_NEXT, __func__));
  static const char* const run = std::getenv("FLIP_RUN");
  static int64_t calls = 0;
  const bool flips = run != nullptr && calls++ / std::strtol(run, nullptr, 10) % 10 == 9;
  return std::bit_cast<float>(std::bit_cast<std::uint32_t>(logarithm(x)) ^ (flips ? 1U << 12U : 0));
}
