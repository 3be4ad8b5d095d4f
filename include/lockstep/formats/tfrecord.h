#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "lockstep/formats/file.h"

/// TensorFlow's TFRecord format. A record is a length, its checksum, the data, and the data's checksum.
namespace lockstep {

/// The size of a record's framing: the length and the two checksums.
constexpr int64_t kTfRecordFrameBytes = 16;

std::uint32_t masked_crc32c(std::string_view bytes);

/// Wraps `data` in a record's framing.
std::string tfrecord_of(std::string_view data);

/// The size, with framing, of the record at `offset`. Refuses, naming the file, a record whose framing is damaged or
/// truncated, or that is larger than `max_bytes`.
int64_t tfrecord_bytes_at(const File& file, int64_t offset, int64_t max_bytes);

/// A tf.train.Example, with the feature names of ImageNet's records or of TensorFlow Datasets.
struct ImageExample {
  std::optional<std::string> encoded;
  std::optional<int64_t> label;
  std::string class_name;
  bool counts_from_zero = false;  ///< The label is under TFDS's key.
};

/// Parses a record that still has its framing. Refuses damaged data; the message has no file name.
ImageExample parse_image_example(std::string_view record);

}  // namespace lockstep
