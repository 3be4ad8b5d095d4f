#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "lockstep/device/backend.h"

namespace lockstep {
class Cluster;
}

namespace lockstep::cpu {

/// The instruction sets that our kernels are compiled for. Each includes the ones before it.
enum class Isa : std::uint8_t { kBaseline, kAvx2, kAvx512 };

std::string to_string(Isa isa);

/// The widest instruction set that this CPU has. ONEDNN_MAX_CPU_ISA lowers it, for oneDNN's kernels and ours alike.
Isa best_isa();

struct Options {
  int threads = 1;
  /// At most best_isa(). Below AVX-512 oneDNN has no bf16, so operands are widened to f32 around its primitives.
  Isa isa = best_isa();
};

/// All-reduces go through `cluster`, which must outlive the backend.
std::unique_ptr<Backend> make_backend(const Options& options, const Cluster& cluster);

}  // namespace lockstep::cpu
