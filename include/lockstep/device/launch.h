#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "lockstep/graph/op.h"
#include "lockstep/ops/cost.h"

namespace lockstep {

/// A tensor in device memory. The data of an input or output that is left out is null.
struct Tensor {
  void* data = nullptr;
  TensorType type;

  const Shape& shape() const { return type.shape; }
  int64_t elements() const { return type.shape.elements(); }
};

/// One kernel call, with every address fixed.
struct Launch {
  Op op;
  std::vector<Tensor> inputs;
  std::vector<Tensor> outputs;
  std::byte* workspace = nullptr;
  std::string path;

  template <class T>
  const T* in(int slot) const {
    return static_cast<const T*>(inputs[slot].data);
  }

  template <class T>
  T* out(int slot) const {
    return static_cast<T*>(outputs[slot].data);
  }

  template <class T>
  T* scratch() const {
    return reinterpret_cast<T*>(workspace);
  }
};

/// The types of a launch's tensors, or of a node's values.
template <class Tensors>
Types types_of(const Tensors& tensors) {
  Types types;
  for (const auto& tensor : tensors) types.push_back(tensor.type);
  return types;
}

struct LaunchTime {
  static LaunchTime of(const Launch& launch, double seconds) {
    return {launch.path, std::string(launch.op.name()), seconds,
            ops::cost_of(launch.op, types_of(launch.inputs), types_of(launch.outputs))};
  }

  std::string path;
  std::string op;
  double seconds = 0;
  ops::Cost cost;
};

}  // namespace lockstep
