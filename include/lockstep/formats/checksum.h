#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

#include "lockstep/core/integer.h"
#include "lockstep/formats/file.h"

namespace lockstep {

/// The length and zlib's CRC-32 of some bytes.
struct Digest {
  int64_t bytes = 0;
  std::uint32_t crc32 = 0;

  void add(std::span<const std::byte> more);
  /// Adds the bytes of which only this digest is known.
  void add(const Digest& more);
  bool operator==(const Digest&) const = default;
};

std::uint32_t crc32_of(std::string_view bytes);
Digest digest_of(const File& file);

/// Whether no value is infinite or NaN. Runs at memory bandwidth.
bool all_finite(std::span<const float> values);

}  // namespace lockstep
