#pragma once

#include <map>
#include <string>
#include <vector>

#include "lockstep/core/tensor_type.h"
#include "lockstep/formats/file.h"

namespace lockstep {

using TensorTypes = std::map<std::string, TensorType>;

/// The start of a safetensors file. The tensors' bytes follow it, with no gaps, in the order of their names.
std::string safetensors_header(const TensorTypes& tensors, const std::map<std::string, std::string>& metadata = {});

/// The numbers as f32, bf16 or f16, rounded to nearest. Refuses one that is too large for f16.
std::vector<std::byte> store_floats(std::span<const float> values, DType dtype);

/// Reads tensors from a safetensors file. Refuses, by name, one whose header does not describe its bytes.
class SafetensorsReader {
 public:
  explicit SafetensorsReader(File file);
  explicit SafetensorsReader(const std::filesystem::path& path) : SafetensorsReader(File::open(path)) {}

  const TensorTypes& tensors() const { return tensors_; }
  /// Bytes of a tensor, from `offset` within it.
  void read(const std::string& name, int64_t offset, std::span<std::byte> destination) const;
  /// A whole tensor of any floating type.
  std::vector<float> read_floats(const std::string& name) const;

 private:
  File file_;
  TensorTypes tensors_;
  std::map<std::string, int64_t> starts_;
};

}  // namespace lockstep
