#include "lockstep/formats/tfrecord.h"

#include <example.pb.h>
#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/wire_format_lite.h>
#include <isa-l/crc.h>

#include <bit>
#include <cstring>

#include "lockstep/core/error.h"
#include "lockstep/core/units.h"

namespace lockstep {
namespace {

constexpr int64_t kRecordLengthBytes = 8;
constexpr int64_t kHeaderBytes = 12;
/// Limits parsing memory: a protobuf field of two bytes can take a hundred once parsed. A packed list is one field.
constexpr int64_t kMaxFields = 100'000;
/// An Example holds Features, which hold entries, which hold a Feature, which holds a list.
constexpr int kInnerLevels = 4;

template <class T>
T number_at(std::string_view bytes, std::size_t offset) {
  T number = 0;
  std::memcpy(&number, &bytes[offset], sizeof(T));
  return number;
}

template <class T>
std::string bytes_of_number(T number) {
  return {reinterpret_cast<const char*>(&number), sizeof(T)};
}

/// Counts the fields of a protobuf message and of `levels` of nested messages, without allocating. Stops at bad bytes.
int64_t count_fields(std::string_view message, int levels) {
  using Wire = google::protobuf::internal::WireFormatLite;
  google::protobuf::io::CodedInputStream stream(reinterpret_cast<const std::uint8_t*>(message.data()),
                                                static_cast<int>(message.size()));
  int64_t fields = 0;
  for (std::uint32_t tag = 0; fields <= kMaxFields && (tag = stream.ReadTag()) != 0; ++fields) {
    if (levels > 0 && Wire::GetTagWireType(tag) == Wire::WIRETYPE_LENGTH_DELIMITED) {
      int bytes = 0;
      if (!stream.ReadVarintSizeAsInt(&bytes)) break;
      fields += count_fields(message.substr(stream.CurrentPosition(), bytes), levels - 1);
      if (!stream.Skip(bytes)) break;
    } else if (!Wire::SkipField(&stream, tag)) {
      break;
    }
  }
  return fields;
}

}  // namespace

std::uint32_t masked_crc32c(std::string_view bytes) {
  auto* data = reinterpret_cast<unsigned char*>(const_cast<char*>(bytes.data()));
  return std::rotr(~crc32_iscsi(data, static_cast<int>(bytes.size()), ~0U), 15) + 0xA282EAD8U;
}

std::string tfrecord_of(std::string_view data) {
  const std::string length = bytes_of_number<std::uint64_t>(data.size());
  return length + bytes_of_number(masked_crc32c(length)) + std::string(data) + bytes_of_number(masked_crc32c(data));
}

int64_t tfrecord_bytes_at(const File& file, int64_t offset, int64_t max_bytes) {
  const std::string name = file.path().string();
  const auto require_bytes = [&, left = file.size() - offset](int64_t bytes) {
    if (bytes > left) refuse("{} is cut short within the record at byte {}; download or copy it again", name, offset);
  };
  require_bytes(kHeaderBytes);
  const std::string header = file.read_text(offset, kHeaderBytes);
  if (masked_crc32c(header.substr(0, kRecordLengthBytes)) != number_at<std::uint32_t>(header, kRecordLengthBytes)) {
    if (offset > 0) refuse("{} is damaged at byte {}; download or copy it again", name, offset);
    refuse("{} is not a TFRecord file; if it is compressed, unpack it", name);
  }
  const auto length = number_at<std::uint64_t>(header, 0);
  if (length > static_cast<std::uint64_t>(max_bytes)) {
    refuse("{} claims a record of {} bytes at byte {}, and the limit is {}; write it again with smaller images", name,
           length, offset, format_bytes(max_bytes));
  }
  const int64_t bytes = static_cast<int64_t>(length) + kTfRecordFrameBytes;
  require_bytes(bytes);
  return bytes;
}

ImageExample parse_image_example(std::string_view record) {
  if (std::ssize(record) < kTfRecordFrameBytes) refuse("it is cut short");
  const std::string_view data = record.substr(kHeaderBytes, record.size() - kTfRecordFrameBytes);
  if (masked_crc32c(data) != number_at<std::uint32_t>(record, kHeaderBytes + data.size())) {
    refuse("its checksum is wrong");
  }
  if (count_fields(data, kInnerLevels) > kMaxFields) refuse("it has more than {} fields", format_count(kMaxFields));
  messages::Example message;
  if (!message.ParseFromArray(data.data(), static_cast<int>(data.size()))) refuse("it is not a tf.train.Example");

  ImageExample example;
  for (auto& entry : *message.mutable_features()->mutable_feature()) {
    const std::string& key = entry.key();
    auto& texts = *entry.mutable_value()->mutable_bytes_list()->mutable_value();
    const auto& numbers = entry.value().int64_list().value();
    if (texts.size() == 1 && (key == "image/encoded" || key == "image")) example.encoded = std::move(texts[0]);
    if (texts.size() == 1 && key == "image/class/text") example.class_name = texts[0];
    if (numbers.size() == 1 && (key == "image/class/label" || key == "label")) {
      example.label = numbers[0];
      example.counts_from_zero = key == "label";
    }
  }
  return example;
}

}  // namespace lockstep
