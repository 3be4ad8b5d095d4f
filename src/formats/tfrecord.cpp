#include "lockstep/formats/tfrecord.h"

#include <example.pb.h>
#include <isa-l/crc.h>

#include <bit>
#include <cstring>

#include "lockstep/core/error.h"
#include "lockstep/core/units.h"

namespace lockstep {
namespace {

constexpr int64_t kRecordLengthBytes = 8;
constexpr int64_t kHeaderBytes = 12;

template <class T>
T number_at(std::string_view bytes, std::size_t offset) {
  T number = 0;
  std::memcpy(&number, &bytes[offset], sizeof(T));
  return number;
}

}  // namespace

std::uint32_t masked_crc32c(std::string_view bytes) {
  auto* data = reinterpret_cast<unsigned char*>(const_cast<char*>(bytes.data()));
  return std::rotr(~crc32_iscsi(data, static_cast<int>(bytes.size()), ~0U), 15) + 0xA282EAD8U;
}

int64_t tfrecord_bytes_at(const File& file, int64_t offset, int64_t max_bytes) {
  const std::string name = file.path().string();
  const std::string header = file.read_text(offset, kHeaderBytes);
  if (masked_crc32c(header.substr(0, kRecordLengthBytes)) != number_at<std::uint32_t>(header, kRecordLengthBytes)) {
    if (offset > 0) refuse("{} is damaged at byte {}; download or copy it again", name, offset);
    refuse("{} is not a TFRecord file; if it is compressed, unpack it", name);
  }
  const auto length = number_at<std::uint64_t>(header, 0);
  if (length > static_cast<std::uint64_t>(max_bytes)) {
    refuse("{} claims a record of {} bytes at byte {}, and the limit is {}", name, length, offset,
           format_bytes(max_bytes));
  }
  const int64_t bytes = static_cast<int64_t>(length) + kTfRecordFrameBytes;
  if (bytes > file.size() - offset) {
    refuse("{} is cut short within the record at byte {}; download or copy it again", name, offset);
  }
  return bytes;
}

ImageExample parse_image_example(std::string_view record) {
  if (std::ssize(record) < kTfRecordFrameBytes) refuse("it is cut short");
  const std::string_view data = record.substr(kHeaderBytes, record.size() - kTfRecordFrameBytes);
  if (masked_crc32c(data) != number_at<std::uint32_t>(record, kHeaderBytes + data.size()))
    refuse("its checksum is wrong");
  messages::Example message;
  if (!message.ParseFromArray(data.data(), static_cast<int>(data.size()))) refuse("it is not a tf.train.Example");

  ImageExample example;
  for (auto& entry : *message.mutable_features()->mutable_feature()) {
    const std::string& key = entry.key();
    auto& texts = *entry.mutable_value()->mutable_bytes_list()->mutable_value();
    const auto& numbers = entry.value().int64_list().value();
    if (texts.size() == 1 && (key == "image/encoded" || key == "image")) example.encoded = std::move(texts[0]);
    if (texts.size() == 1 && key == "image/class/text") example.class_name = texts[0];
    if (numbers.size() == 1 && (key == "image/class/label" || key == "label")) example.label = numbers[0];
  }
  return example;
}

}  // namespace lockstep
