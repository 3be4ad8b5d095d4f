#include "readers/writers.h"

#include <fmt/format.h>
#include <zlib.h>

#include <algorithm>
#include <memory>

namespace lockstep::test {
namespace {

std::string big_endian(std::uint32_t number) {
  const std::string bytes = little_endian(number, 4);
  return {bytes.rbegin(), bytes.rend()};
}

std::uint64_t from_little_endian(std::string_view bytes) {
  std::uint64_t number = 0;
  for (std::size_t at = bytes.size(); at > 0; --at) number = number << 8U | static_cast<Bytef>(bytes[at - 1]);
  return number;
}

std::uint32_t zlib_crc32(std::string_view bytes) {
  return crc32(0, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
}

std::string varint(std::uint64_t number) {
  std::string bytes;
  for (; number >= 128; number /= 128) bytes += static_cast<char>(128 + number % 128);
  return bytes + static_cast<char>(number);
}

}  // namespace

std::string little_endian(std::uint64_t number, int bytes) {
  std::string text;
  for (; bytes > 0; --bytes, number >>= 8U) text += static_cast<char>(number);
  return text;
}

std::string safetensors_file(const std::string& header, const std::string& data) {
  return little_endian(header.size(), 8) + header + data;
}

std::string seal_safetensors(std::string file) {
  const std::size_t end = file.find("}}", 8);
  if (end != std::string::npos) file.replace(0, 8, little_endian(end + 2 - 8, 8));
  return file;
}

std::uint32_t bitwise_masked_crc32c(std::string_view bytes) {
  std::uint32_t crc = ~0U;
  for (const char byte : bytes) {
    crc ^= static_cast<Bytef>(byte);
    for (int bit = 0; bit < 8; ++bit) crc = crc >> 1U ^ (crc & 1U) * 0x82F63B78U;
  }
  return (~crc >> 15U | ~crc << 17U) + 0xA282EAD8U;
}

std::string proto_field(int number, const std::string& content) {
  return varint(8 * number + 2) + varint(content.size()) + content;
}

std::string image_example(const std::string& encoded, std::uint64_t label, bool imagenet) {
  const auto feature = [](const std::string& key, int kind, const std::string& value) {
    return proto_field(1, proto_field(1, key) + proto_field(2, proto_field(kind, proto_field(1, value))));
  };
  return proto_field(1, feature(imagenet ? "image/encoded" : "image", 1, encoded) +
                            feature("image/object/bbox/xmin", 2, little_endian(0x3F000000, 4)) +
                            feature(imagenet ? "image/class/label" : "label", 3, varint(label)));
}

std::string tfrecord(const std::string& data) {
  return seal_tfrecords(little_endian(data.size(), 8) + "...." + data + "....");
}

std::string seal_tfrecords(std::string file) {
  const auto seal = [&](std::size_t at, std::size_t bytes) {
    file.replace(at + bytes, 4, little_endian(bitwise_masked_crc32c(file.substr(at, bytes)), 4));
  };
  for (std::size_t at = 0; at + 16 <= file.size();) {
    seal(at, 8);
    const std::uint64_t length = from_little_endian(file.substr(at, 8));
    if (length > file.size() - at - 16) break;
    seal(at + 12, length);
    at += length + 16;
  }
  return file;
}

std::string tar_header(const std::string& name, std::uint64_t bytes, char type) {
  std::string block(kTarBlock, '\0');
  const auto put = [&](std::size_t at, const std::string& text) { block.replace(at, text.size(), text); };
  put(0, name.substr(0, 100));
  put(100, "0000644");
  // A size that eleven octal digits cannot hold is written in base 256.
  put(124, bytes >> 33U == 0 ? fmt::format("{:011o}", bytes)
                             : big_endian(1U << 31U) + big_endian(bytes >> 32U) + big_endian(bytes));
  block[156] = type;
  put(257, "ustar");
  put(263, "00");
  return seal_tar(block);
}

std::string tar_member(const std::string& name, const std::string& content, char type) {
  return tar_header(name, content.size(), type) + content + std::string(-content.size() % kTarBlock, '\0');
}

std::string pax_member(const std::string& key, const std::string& value) {
  // A record begins with its length, which counts its own digits.
  const std::string rest = fmt::format(" {}={}\n", key, value);
  std::size_t length = rest.size();
  while (length != rest.size() + std::to_string(length).size()) ++length;
  return tar_member("PaxHeader", std::to_string(length) + rest, 'x');
}

std::string tar_end() {
  std::string zeros(2 * kTarBlock, '\0');
  return zeros;
}

std::string seal_tar(std::string file) {
  for (std::size_t at = 0; at + kTarBlock <= file.size(); at += kTarBlock) {
    if (file.compare(at + 257, 5, "ustar") != 0) continue;
    file.replace(at + 148, 8, 8, ' ');
    unsigned sum = 0;
    for (const char byte : std::string_view(file).substr(at, kTarBlock)) sum += static_cast<Bytef>(byte);
    file.replace(at + 148, 7, fmt::format("{:06o}", sum) + '\0');
  }
  return file;
}

std::string idx_file(const std::vector<std::uint32_t>& shape, const std::string& values) {
  std::string header = big_endian(0x800 + shape.size());
  for (const std::uint32_t extent : shape) header += big_endian(extent);
  return header + values;
}

std::string gzip(std::string content) {
  constexpr int kGzipFraming = 16;
  z_stream stream{};
  deflateInit2(&stream, Z_DEFAULT_COMPRESSION, Z_DEFLATED, kGzipFraming + MAX_WBITS, 8, Z_DEFAULT_STRATEGY);
  const std::unique_ptr<z_stream, decltype(&deflateEnd)> cleanup(&stream, deflateEnd);
  std::string packed(deflateBound(&stream, content.size()), '\0');
  stream.next_in = reinterpret_cast<Bytef*>(content.data());
  stream.avail_in = content.size();
  stream.next_out = reinterpret_cast<Bytef*>(packed.data());
  stream.avail_out = packed.size();
  deflate(&stream, Z_FINISH);
  packed.resize(stream.total_out);
  return packed;
}

std::string cifar_record(const std::string& labels, const std::string& rgb) {
  std::string record = labels;
  for (std::size_t colour = 0; colour < 3; ++colour) {
    for (std::size_t at = colour; at < rgb.size(); at += 3) record += rgb[at];
  }
  return record;
}

std::string cifar_pickle(const std::string& labels, const std::string& planes) {
  const auto text = [](const std::string& bytes) { return "T" + little_endian(bytes.size(), 4) + bytes; };
  const auto number = [](std::uint64_t value) { return "J" + little_endian(value, 4); };
  std::string pickle = "\x80\x02}q\x01(" + text("labels") + "]q\x02(";
  for (const char label : labels) pickle += {'K', label};
  pickle += "e" + text("data") + "cnumpy.core.multiarray\n_reconstruct\ncnumpy\nndarray\n" + number(0) + "\x85" +
            text("b") + "\x87R(";
  pickle +=
      number(1) + number(labels.size()) + number(3072) + "\x86" + "cnumpy\ndtype\n" + text("u1") + "\x89\x88\x87R(";
  return pickle + number(3) + text("|") + "NNN" + number(-1) + number(-1) + number(0) + "tb\x89" + text(planes) + "tb" +
         text("again") + "h\x02u.";
}

std::string seal_manifest(std::string text) {
  const std::size_t end = text.rfind('}');
  if (end == std::string::npos) return text;
  const std::size_t last = text.rfind(',', end);
  text.resize(last != std::string::npos && text.compare(last, 9, R"(,"crc32":)") == 0 && text.find('}', last) == end
                  ? last
                  : end);
  return fmt::format(R"({},"crc32":{}}})", text, zlib_crc32(text + "}"));
}

std::string seal_png(std::string file) {
  if (!file.starts_with("\x89PNG")) return file;
  for (std::size_t at = 8; at + 12 <= file.size();) {
    const std::size_t length = from_little_endian(std::string{file[at + 3], file[at + 2], file[at + 1], file[at]});
    if (length > file.size() - at - 12) break;
    file.replace(at + 8 + length, 4, big_endian(zlib_crc32(file.substr(at + 4, 4 + length))));
    at += length + 12;
  }
  return file;
}

}  // namespace lockstep::test
