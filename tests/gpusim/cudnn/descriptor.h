#pragma once

#include <cudnn.h>

#include <cstddef>
#include <cstring>
#include <map>
#include <memory>
#include <vector>

#include "gpusim/cublaslt/refusal.h"

/// A stand-in for cuDNN's backend API. A broken rule throws a Refusal<cudnnStatus_t>.
namespace gpusim::cudnn {

using AttributeName = cudnnBackendAttributeName_t;
using AttributeType = cudnnBackendAttributeType_t;

/// A bag of typed arrays. It holds copies of the descriptors that it refers to, so it may outlive them.
class Descriptor {
 public:
  using Children = std::vector<std::shared_ptr<const Descriptor>>;

  explicit Descriptor(cudnnBackendDescriptorType_t kind) : kind_(kind) {}

  /// What the opaque pointer stands for, which must be finalized.
  static const Descriptor& finalized(cudnnBackendDescriptor_t opaque);

  cudnnBackendDescriptorType_t kind() const { return kind_; }
  void freeze() { finalized_ = true; }

  void set(AttributeName name, AttributeType type, int64_t count, const void* elements);
  void set(AttributeName name, int64_t value) { set(name, CUDNN_TYPE_INT64, 1, &value); }
  void set(AttributeName name, const std::vector<Descriptor>& children);

  /// Copies out up to `capacity` elements and returns how many, or how many there are if `elements` is null.
  int64_t get(AttributeName name, AttributeType type, int64_t capacity, void* elements) const;

  bool has(AttributeName name) const { return attributes_.contains(name); }
  const Children& children(AttributeName name) const { return find(name).children; }
  const Descriptor& child(AttributeName name) const;

  template <class T>
  std::vector<T> values(AttributeName name) const {
    const Attribute& attribute = find(name);
    require(attribute.bytes.size() == attribute.count * sizeof(T) && attribute.count > 0,
            CUDNN_STATUS_BAD_PARAM_ATTRIBUTE_TYPE, "an attribute must have its documented type");
    std::vector<T> result(attribute.count);
    std::memcpy(result.data(), attribute.bytes.data(), attribute.bytes.size());
    return result;
  }

  template <class T>
  T value(AttributeName name) const {
    return values<T>(name).front();
  }

  bool flag(AttributeName name) const { return has(name) && value<char>(name) != 0; }

 private:
  struct Attribute {
    AttributeType type;
    int64_t count;
    std::vector<std::byte> bytes;
    Children children;
  };

  const Attribute& find(AttributeName name) const;

  cudnnBackendDescriptorType_t kind_;
  bool finalized_ = false;
  std::map<AttributeName, Attribute> attributes_;
};

}  // namespace gpusim::cudnn
