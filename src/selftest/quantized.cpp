#include "lockstep/ops/quantized.h"

#include <bit>

#include "selftest/families.h"

namespace lockstep::selftest {
namespace {

using ops::FromNf4;

constexpr int64_t kBlockBytes = 36;

void from_nf4(Call& call) {
  constexpr std::array kLevels{
      -1.0,         -0.6961928010, -0.5250730515, -0.3949174881, -0.2844413817, -0.1847734302, -0.0910500363, 0.0,
      0.0795802996, 0.1609302014,  0.2461123019,  0.3379152417,  0.4407098293,  0.5626170039,  0.7229568362,  1.0};
  Reals& weights = call.out[FromNf4::kWeight];
  for (int64_t at = 0; at < std::ssize(weights); ++at) {
    const auto byte = [&](int64_t index) { return call.integer(FromNf4::kBlocks, at / 64 * kBlockBytes + index); };
    const auto largest = static_cast<std::uint32_t>(byte(32) + 256 * (byte(33) + 256 * (byte(34) + 256 * byte(35))));
    weights[at] =
        kLevels.at(at % 2 == 0 ? byte(at % 64 / 2) / 16 : byte(at % 64 / 2) % 16) * std::bit_cast<float>(largest);
  }
}

/// The last byte of a block keeps its largest magnitude between 0.5 and 2.
auto nf4_case(const Shape& shape) {
  return [=](Example& example) {
    const Value blocks = example.input("blocks", ops::nf4_blocks(shape.elements()), [](int64_t index, double z) {
      return index % kBlockBytes == kBlockBytes - 1 ? 0x3F : integers_below(256)(index, z);
    });
    example.output("weight", example.emit(Op(FromNf4{example.working(shape)}), {blocks}));
  };
}

}  // namespace

void add_quantized(Table& table) {
  table.define(FromNf4::kName, from_nf4);
  table.add("nf4/part_of_a_block", nf4_case({3, 7}));
  table.add("nf4/blocks_across_rows", nf4_case({37, 131}));
}

}  // namespace lockstep::selftest
