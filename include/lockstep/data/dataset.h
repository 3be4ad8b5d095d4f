#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "lockstep/config/config.h"
#include "lockstep/core/tensor_type.h"
#include "lockstep/formats/checksum.h"

namespace lockstep {

/// The label of a row or token that is padding.
constexpr std::int32_t kNoLabel = -1;

/// Samples that can be read in any order, from any thread.
class Dataset {
 public:
  virtual ~Dataset() = default;
  virtual int64_t size() const = 0;
  /// Fills one sample's input and labels.
  virtual void read(int64_t index, std::span<std::byte> input, std::span<std::int32_t> labels) const = 0;
};

/// One sample, without the batch's axis.
struct SampleLayout {
  TensorType input;  ///< u8[H, W, C] or i32[T].
  Shape labels;      ///< [] or [T].
};

/// What `data` in a config stands for.
struct Data {
  std::unique_ptr<const Dataset> train;
  std::unique_ptr<const Dataset> eval;  ///< May be null.
  SampleLayout layout;
  int64_t classes = 0;             ///< All labels and tokens are below it.
  std::vector<double> pixel_mean;  ///< By channel, on a scale from 0 to 1.
  std::vector<double> pixel_deviation;
  int64_t memory_bytes = 0;
  Digest digest;  ///< Of what was read from files, however they were compressed.
};

/// Refuses missing or damaged files by key and name, and files that need more than `memory_limit`.
Data load_data(const DataConfig& config, int64_t memory_limit);

}  // namespace lockstep
