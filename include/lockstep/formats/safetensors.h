#pragma once

#include <map>
#include <string>
#include <vector>

#include "lockstep/core/tensor_type.h"
#include "lockstep/formats/file.h"

namespace lockstep {

using TensorTypes = std::map<std::string, TensorType>;

/// Builds a safetensors header. The tensors' bytes must follow it, with no gaps, in the order of their names.
std::string safetensors_header(const TensorTypes& tensors, const std::map<std::string, std::string>& metadata = {});

/// Encodes `values` as f32, bf16 or f16, rounded to nearest. For f16, refuses a value that is out of range.
std::vector<std::byte> store_floats(std::span<const float> values, DType dtype);

/// Reads tensors from a safetensors file. Refuses, naming it, a file whose header does not match its data.
class SafetensorsReader {
 public:
  explicit SafetensorsReader(File file);
  explicit SafetensorsReader(const std::filesystem::path& path) : SafetensorsReader(File::open(path)) {}

  const TensorTypes& tensors() const { return tensors_; }
  /// Reads raw bytes of a tensor, starting at byte `offset` of the tensor.
  void read(const std::string& name, int64_t offset, std::span<std::byte> destination) const;
  /// Reads a whole f32, bf16 or f16 tensor as floats.
  std::vector<float> read_floats(const std::string& name) const;

 private:
  File file_;
  TensorTypes tensors_;
  std::map<std::string, int64_t> starts_;
};

}  // namespace lockstep
