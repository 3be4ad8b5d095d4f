#include "lockstep/formats/checksum.h"

#include <isa-l/crc.h>
#include <zlib.h>

#include <algorithm>
#include <bit>
#include <vector>

#include "lockstep/core/activity.h"
#include "lockstep/formats/file.h"

namespace lockstep {
namespace {

constexpr int64_t kPiece = 4 * kMebibyte;

}  // namespace

void Digest::add(std::span<const std::byte> more) {
  for (int64_t done = 0; done < std::ssize(more); done += kPiece) {
    const int64_t count = std::min(kPiece, std::ssize(more) - done);
    crc32 = crc32_gzip_refl(crc32, reinterpret_cast<const unsigned char*>(&more[done]), count);
    activity::pulse();
  }
  bytes += std::ssize(more);
}

void Digest::add(const Digest& more) {
  crc32 = static_cast<std::uint32_t>(crc32_combine(crc32, more.crc32, more.bytes));
  bytes += more.bytes;
}

std::uint32_t crc32_of(std::string_view bytes) {
  Digest digest;
  digest.add(std::as_bytes(std::span(bytes)));
  return digest.crc32;
}

Digest digest_of(const File& file) {
  const int64_t size = file.size();
  Digest digest;
  for (std::vector<std::byte> buffer(std::min(kPiece, size)); digest.bytes < size;) {
    const auto piece = std::span(buffer).first(std::min(kPiece, size - digest.bytes));
    file.read(digest.bytes, piece);
    digest.add(piece);
  }
  return digest;
}

bool all_finite(std::span<const float> values) {
  constexpr std::uint32_t kExponent = 0x7F800000U;
  std::uint32_t found = 0;
  for (const float value : values) found |= (std::bit_cast<std::uint32_t>(value) & kExponent) == kExponent ? 1U : 0U;
  return found == 0;
}

}  // namespace lockstep
