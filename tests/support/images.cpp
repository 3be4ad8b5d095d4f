#include "support/images.h"

#include <fmt/format.h>
#include <png.h>

#include <numeric>
#include <random>

#include "lockstep/formats/tfrecord.h"

namespace lockstep::test {
namespace {

std::string varint(std::uint64_t number) {
  std::string bytes;
  for (; number >= 128; number /= 128) bytes += static_cast<char>(128 + number % 128);
  return bytes + static_cast<char>(number);
}

/// A protobuf field of bytes, or with a message.
std::string field(int number, const std::string& content) {
  return varint(number * 8 + 2) + varint(content.size()) + content;
}

template <class T>
std::string little_endian(T number) {
  return {reinterpret_cast<const char*>(&number), sizeof(number)};
}

}  // namespace

std::string png_bytes(int height, int width, int seed) {
  std::mt19937 random(seed);
  std::vector<std::uint8_t> pixels(height * width * 3);
  for (int at = 0; at < std::ssize(pixels); ++at) pixels[at] = random() % 128 + (at % 3 == seed % 3 ? 128 : 0);
  png_image image{.version = PNG_IMAGE_VERSION,
                  .width = static_cast<png_uint_32>(width),
                  .height = static_cast<png_uint_32>(height),
                  .format = PNG_FORMAT_RGB};
  png_alloc_size_t size = 2 * pixels.size() + 1024;
  std::string bytes(size, '\0');
  EXPECT_TRUE(png_image_write_to_memory(&image, bytes.data(), &size, 0, pixels.data(), 0, nullptr));
  return bytes.substr(0, size);
}

std::string deep_png_bytes(const std::vector<std::uint16_t>& levels) {
  png_image image{.version = PNG_IMAGE_VERSION,
                  .width = static_cast<png_uint_32>(levels.size()),
                  .height = 1,
                  .format = PNG_FORMAT_LINEAR_Y};
  std::string file(1024 + 3 * levels.size(), '\0');
  png_alloc_size_t bytes = file.size();
  EXPECT_NE(png_image_write_to_memory(&image, file.data(), &bytes, /*convert_to_8_bit=*/0, levels.data(), 0, nullptr),
            0);
  return file.substr(0, bytes);
}

std::vector<Picture> pictures(int per_class) {
  std::vector<Picture> all;
  int label = 0;
  for (const char* name : {"ant", "bee", "cat"}) {
    for (int index = 0; index < per_class; ++index) {
      all.push_back(
          {fmt::format("{}/{:03}", name, index), label, png_bytes(9 + index % 5, 16 - index % 7, 3 * index + label)});
    }
    ++label;
  }
  return all;
}

void write_image_folder(const ScratchFolder& scratch, const std::string& folder, const std::vector<Picture>& pictures) {
  for (const Picture& picture : pictures) scratch.write(folder + "/" + picture.name + ".png", picture.bytes);
}

std::string tar_bytes(const Members& members) {
  constexpr int64_t kBlock = 512;
  std::string archive;
  for (const auto& [name, content] : members) {
    std::string header(kBlock, '\0');
    const auto put = [&](int offset, const std::string& text) { header.replace(offset, text.size(), text); };
    put(0, name);
    put(100, "0000644");
    put(124, fmt::format("{:011o}", content.size()));
    put(148, "        0");  // The checksum counts as spaces, and the type follows it.
    put(257, std::string("ustar") + '\0' + "00");
    put(148, fmt::format("{:06o}", std::accumulate(header.begin(), header.end(), 0)) + '\0');
    archive += header + content;
    archive.resize(round_up(std::ssize(archive), kBlock));
  }
  return archive.append(2 * kBlock, '\0');
}

Members webdataset_members(const std::vector<Picture>& pictures) {
  Members members;
  for (const Picture& picture : pictures) {
    members.emplace_back(picture.name + ".png", picture.bytes);
    members.emplace_back(picture.name + ".cls", std::to_string(picture.label));
  }
  return members;
}

std::string tfrecord_bytes(const std::vector<Picture>& pictures, int first_label, const std::string& label_key) {
  const auto feature = [](const std::string& key, int kind, const std::string& value) {
    return field(1, field(1, key) + field(2, field(kind, field(1, value))));
  };
  std::string records;
  for (const Picture& picture : pictures) {
    const std::string example = field(1, feature("image/encoded", 1, picture.bytes) +
                                             feature(label_key, 3, varint(first_label + picture.label)) +
                                             feature("image/class/text", 1, picture.name.substr(0, 3)));
    for (const std::string& part : {little_endian<std::uint64_t>(example.size()), example}) {
      records += part + little_endian(masked_crc32c(part));
    }
  }
  return records;
}

}  // namespace lockstep::test
