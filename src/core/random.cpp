#include "lockstep/core/random.h"

namespace lockstep {

RandomStream random_stream(std::uint64_t seed, std::string_view place) {
  // Hashes the name by running Philox once for each byte. std::hash would differ between standard libraries.
  RandomStream stream{seed};
  for (const char letter : place) {
    const RandomBits bits = stream.draw(place.size(), static_cast<unsigned char>(letter));
    stream.key = std::uint64_t{bits.word[1]} << 32U | bits.word[0];
  }
  return stream;
}

}  // namespace lockstep
