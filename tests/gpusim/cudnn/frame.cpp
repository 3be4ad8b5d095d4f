#include "gpusim/cudnn/frame.h"

#include <utility>

namespace gpusim::cudnn {

const Floats& Frame::read(const Tensor& tensor) {
  Floats& elements = values[tensor.uid];
  if (elements.empty()) {
    elements.resize(tensor.elements());
    const void* address = addresses.at(tensor.uid);
    for_each_element(tensor.dims, tensor.strides,
                     [&](int64_t index, int64_t offset) { elements[index] = tensor.element(address, offset); });
  }
  return elements;
}

void Frame::write(const Tensor& tensor, Floats elements) {
  if (tensor.format() != Format::kF32) {
    for (float& element : elements) element = round_to(tensor.format(), element);
  }
  if (!tensor.is_virtual) {
    void* address = addresses.at(tensor.uid);
    for_each_element(tensor.dims, tensor.strides,
                     [&](int64_t index, int64_t offset) { store(tensor.format(), address, offset, elements[index]); });
  }
  values[tensor.uid] = std::move(elements);
}

}  // namespace gpusim::cudnn
