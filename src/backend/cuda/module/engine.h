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
  /// "cuDNN's eng5". Several candidates may share it, and are then passed over together.
  std::string name;
  /// Takes a while. It gives an empty engine if this one will not do after all.
  std::function<Engine()> build;
};

/// What a library suggests for a problem, the most promising first.
using Candidates = std::vector<Candidate>;

}  // namespace lockstep::cuda
