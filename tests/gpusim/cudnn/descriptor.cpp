#include "gpusim/cudnn/descriptor.h"

#include <algorithm>
#include <array>
#include <string>

namespace gpusim::cudnn {
namespace {

/// Attributes that change what a graph means, so they must not be stored and ignored.
constexpr std::array kNotSimulated{
    CUDNN_ATTR_TENSOR_VECTOR_COUNT,
    CUDNN_ATTR_TENSOR_REORDERING_MODE,
    CUDNN_ATTR_TENSOR_RAGGED_OFFSET_DESC,
    CUDNN_ATTR_OPERATION_SDPA_FWD_BLOCK_MASK_DESC,
    CUDNN_ATTR_OPERATION_SDPA_FWD_PAGE_TABLE_KDESC,
    CUDNN_ATTR_OPERATION_SDPA_FWD_PAGE_TABLE_VDESC,
};

int64_t element_bytes(AttributeType type) {
  switch (type) {
    case CUDNN_TYPE_BOOLEAN:
    case CUDNN_TYPE_CHAR:
      return 1;
    case CUDNN_TYPE_HANDLE:
    case CUDNN_TYPE_VOID_PTR:
    case CUDNN_TYPE_INT64:
    case CUDNN_TYPE_DOUBLE:
      return 8;
    default:
      return 4;
  }
}

}  // namespace

const Descriptor& Descriptor::finalized(cudnnBackendDescriptor_t opaque) {
  const auto* descriptor = static_cast<const Descriptor*>(opaque);
  require(descriptor != nullptr && descriptor->finalized_, CUDNN_STATUS_BAD_PARAM_NOT_FINALIZED,
          "a descriptor must be finalized before it is used");
  return *descriptor;
}

void Descriptor::set(AttributeName name, AttributeType type, int64_t count, const void* elements) {
  require(!finalized_, CUDNN_STATUS_NOT_INITIALIZED, "a finalized descriptor must not change");
  require(std::ranges::count(kNotSimulated, name) == 0, CUDNN_STATUS_NOT_SUPPORTED,
          "attribute " + std::to_string(name) + " is not simulated");
  Attribute attribute{type, count};
  if (type == CUDNN_TYPE_BACKEND_DESCRIPTOR) {
    for (int64_t i = 0; i < count; ++i) {
      const Descriptor& child = finalized(static_cast<const cudnnBackendDescriptor_t*>(elements)[i]);
      attribute.children.push_back(std::make_shared<const Descriptor>(child));
    }
  } else {
    const auto* bytes = static_cast<const std::byte*>(elements);
    attribute.bytes.assign(bytes, bytes + count * element_bytes(type));
  }
  attributes_[name] = std::move(attribute);
}

void Descriptor::set(AttributeName name, const std::vector<Descriptor>& children) {
  Attribute& attribute = attributes_[name] = {CUDNN_TYPE_BACKEND_DESCRIPTOR, std::ssize(children)};
  for (const Descriptor& child : children) attribute.children.push_back(std::make_shared<const Descriptor>(child));
}

int64_t Descriptor::get(AttributeName name, AttributeType type, int64_t capacity, void* elements) const {
  const Attribute& attribute = find(name);
  require(type == attribute.type, CUDNN_STATUS_BAD_PARAM_ATTRIBUTE_TYPE, "an attribute must be read as its own type");
  if (elements == nullptr) return attribute.count;
  const int64_t count = std::min(capacity, attribute.count);
  if (type == CUDNN_TYPE_BACKEND_DESCRIPTOR) {
    for (int64_t i = 0; i < count; ++i) {
      *static_cast<Descriptor*>(static_cast<cudnnBackendDescriptor_t*>(elements)[i]) = *attribute.children[i];
    }
  } else {
    std::copy_n(attribute.bytes.begin(), count * element_bytes(type), static_cast<std::byte*>(elements));
  }
  return count;
}

const Descriptor& Descriptor::child(AttributeName name) const {
  require(children(name).size() == 1, CUDNN_STATUS_BAD_PARAM_ATTRIBUTE_TYPE, "this attribute must be one descriptor");
  return *children(name).front();
}

const Descriptor::Attribute& Descriptor::find(AttributeName name) const {
  if (!has(name)) throw Refusal(CUDNN_STATUS_BAD_PARAM, "attribute " + std::to_string(name) + " must be set");
  return attributes_.at(name);
}

}  // namespace gpusim::cudnn
