#include "lockstep/formats/idx.h"

#include <endian.h>

#include <algorithm>
#include <array>

#include "lockstep/core/error.h"
#include "lockstep/core/units.h"
#include "lockstep/formats/file.h"
#include "lockstep/formats/gzip_reader.h"

namespace lockstep {
namespace {

constexpr std::uint32_t kUnsignedBytes = 0x08;
/// The largest compression ratio that is trusted without a check. Gzip shrinks MNIST's images about five times.
constexpr int64_t kPlausibleInflation = 16;

Shape read_header(GzipReader& reader, const std::string& name) {
  const auto read_word = [&] {
    std::uint32_t word = 0;
    if (reader.read(std::as_writable_bytes(std::span(&word, 1))) < 4) {
      refuse("{} is cut short within its header; download or copy it again", name);
    }
    return be32toh(word);
  };
  const std::uint32_t magic = read_word();
  const std::uint32_t rank = magic & 0xFFU;
  if (magic >> 8U != kUnsignedBytes || rank < 1 || rank > 4) {
    refuse("{} is not an idx file of unsigned bytes: it must begin with 00000801 to 00000804, got {:08x}", name, magic);
  }
  Shape shape;
  for (std::uint32_t axis = 0; axis < rank; ++axis) {
    const int64_t extent = read_word();
    try {
      shape = shape.appended(extent);
    } catch (const Error& error) {
      refuse("{} has a damaged header ({}); download or copy it again", name, error.what());
    }
  }
  return shape;
}

}  // namespace

IdxArray read_idx(const std::filesystem::path& path, int64_t memory_limit) {
  GzipReader reader(path);
  IdxArray array{read_header(reader, path.string()), {}};
  const int64_t promised = array.shape.elements();
  if (promised > memory_limit) {
    refuse("{} says that it holds {} ({}), but {} of memory is free; it is damaged, or too large for this machine",
           path.string(), to_string(array.shape), format_bytes(promised), format_bytes(memory_limit));
  }

  const auto require_bytes = [&](int64_t held, int64_t needed) {
    if (held >= needed) return;
    refuse("{} is cut short: its header promises {} bytes and it holds {}; download or copy it again", path.string(),
           format_count(promised), format_count(held));
  };
  // Trust the header's size if it is plausible for the file's size, which saves decompressing the file twice.
  if (promised > kPlausibleInflation * File::open(path).size()) {
    const int64_t header_bytes = 4 * (1 + int64_t{array.shape.rank()});
    require_bytes(GzipReader::content_bytes(path, header_bytes + promised) - header_bytes, promised);
  }
  array.values.reserve(promised);
  for (int64_t done = 0; done < promised; done = std::ssize(array.values)) {
    array.values.resize(std::min(promised, done + kMebibyte));
    const int64_t reached = done + reader.read(std::as_writable_bytes(std::span(array.values).subspan(done)));
    require_bytes(reached, std::ssize(array.values));
  }
  // Reading past the last value also makes zlib verify its checksum.
  std::array<std::byte, 1> surplus{};
  if (reader.read(surplus) > 0) {
    refuse("{} holds more than the {} that its header promises; write it again with the right counts", path.string(),
           to_string(array.shape));
  }
  return array;
}

}  // namespace lockstep
