#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <vector>

namespace lockstep::cuda {

/// The addresses that an engine works on, in an order that its problem defines.
struct Operands {
  std::vector<void*> tensors;
  std::byte* workspace = nullptr;
};

/// One of a library's ways to compute a problem. It puts the work on the stream of its library's handle.
using Engine = std::function<void(const Operands&)>;

struct Candidate {
  /// Such as "cuDNN's eng5". Several candidates may share a name, and are then passed over together.
  std::string name;
  /// Builds the engine, which can take seconds. The result is empty if this candidate cannot run the problem after all.
  std::function<Engine()> build;
};

/// What a library suggests for a problem, the most promising first.
using Candidates = std::vector<Candidate>;

}  // namespace lockstep::cuda
