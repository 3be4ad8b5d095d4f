#include "replica/initial_values.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <numbers>

#include "lockstep/core/random.h"

namespace lockstep {
namespace {

/// Makes four initial values from one random draw.
std::array<float, 4> draw_initial(const Init& init, RandomStream random, int64_t index) {
  std::array<float, 4> values{1, 1, 1, 1};
  const RandomBits bits = random.draw(0, index);
  if (init.kind == Init::Kind::kUniform) {
    for (int word = 0; word < 4; ++word) values[word] = 2 * unit_interval(bits.word[word]) - 1;
  } else if (init.kind == Init::Kind::kNormal) {
    for (int word = 0; word < 4; word += 2) {  // Box and Muller's transform.
      const float radius = std::sqrt(-2 * std::log(unit_interval(bits.word[word])));
      const float angle = 2 * std::numbers::pi_v<float> * unit_interval(bits.word[word + 1]);
      values[word] = radius * std::cos(angle);
      values[word + 1] = radius * std::sin(angle);
    }
  }
  for (float& value : values) value *= init.scale;
  return values;
}

}  // namespace

void fill_initial(std::uint64_t seed, const State& state, int64_t offset, std::span<std::byte> piece) {
  constexpr int64_t kDrawBytes = 4 * sizeof(float);
  const RandomStream random = random_stream(seed, state.name);
  for (int64_t at = 0; at < std::ssize(piece); at += kDrawBytes) {
    const auto values = draw_initial(state.init, random, (offset + at) / kDrawBytes);
    std::memcpy(&piece[at], values.data(), std::min(kDrawBytes, std::ssize(piece) - at));
  }
}

}  // namespace lockstep
