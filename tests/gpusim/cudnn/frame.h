#pragma once

#include <cstdint>
#include <map>

#include "gpusim/cudnn/tensor.h"

namespace gpusim::cudnn {

/// The tensors of one run of a graph, by their ids. An operation sees each as floats in row-major order.
struct Frame {
  const Floats& read(const Tensor& tensor);
  int64_t read_integer(const Tensor& tensor) const { return *static_cast<const int64_t*>(addresses.at(tensor.uid)); }
  /// Rounds to the tensor's type, whether it is virtual or not.
  void write(const Tensor& tensor, Floats elements);

  Arithmetic arithmetic;
  std::map<int64_t, void*> addresses;
  std::map<int64_t, Floats> values;
};

}  // namespace gpusim::cudnn
