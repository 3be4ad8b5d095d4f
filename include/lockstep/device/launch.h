#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "lockstep/graph/op.h"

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

struct LaunchTime {
  LaunchTime(const Launch& launch, double taken) : path(launch.path), op(launch.op.name()), seconds(taken) {
    for (const Tensor& input : launch.inputs) bytes += input.type.bytes();
    for (const Tensor& output : launch.outputs) bytes += output.type.bytes();
  }

  std::string path;
  std::string op;
  double seconds;
  int64_t bytes = 0;  ///< Of the inputs and outputs.
};

/// Of a launch's tensors, or a node's values.
template <class Tensors>
Types types_of(const Tensors& tensors) {
  Types types;
  for (const auto& tensor : tensors) types.push_back(tensor.type);
  return types;
}

}  // namespace lockstep
