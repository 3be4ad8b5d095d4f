#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "lockstep/formats/file.h"

/// TensorFlow's records: a length, its checksum, the data, and the data's checksum.
namespace lockstep {

/// What a record takes beyond its data.
constexpr int64_t kTfRecordFrameBytes = 16;

std::uint32_t masked_crc32c(std::string_view bytes);

/// The data in its frame.
std::string tfrecord_of(std::string_view data);

/// The length, with its frame, of the record at `offset`. Refuses by name a file whose frames are damaged or cut
/// short, and a record above `max_bytes`.
int64_t tfrecord_bytes_at(const File& file, int64_t offset, int64_t max_bytes);

/// A tf.train.Example, with the feature names of ImageNet's records or of TensorFlow Datasets.
struct ImageExample {
  std::optional<std::string> encoded;
  std::optional<int64_t> label;
  std::string class_name;
  bool counts_from_zero = false;  ///< The label is under TFDS's key.
};

/// `record` has its frame. Refuses, with the cause alone, one whose data is damaged.
ImageExample parse_image_example(std::string_view record);

}  // namespace lockstep
