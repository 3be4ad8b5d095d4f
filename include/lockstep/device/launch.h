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
};

}  // namespace lockstep
