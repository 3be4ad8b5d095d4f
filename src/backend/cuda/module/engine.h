#pragma once

#include <cstddef>
#include <functional>
#include <vector>

namespace lockstep::cuda {

/// The addresses that an engine works on, in an order that its problem defines.
struct Operands {
  std::vector<void*> tensors;
  std::byte* workspace = nullptr;
};

/// One of a library's ways to compute a problem. It puts the work on the stream of its library's handle.
using Engine = std::function<void(const Operands&)>;

/// Builds an engine, which takes a while. It gives an empty one if that engine will not do after all.
using Candidate = std::function<Engine()>;

/// What a library suggests for a problem, the most promising first.
using Candidates = std::vector<Candidate>;

}  // namespace lockstep::cuda
