#include "lockstep/ops/hashing.h"

#include <algorithm>
#include <numeric>

#include "selftest/families.h"
#include "selftest/standard_normal.h"

namespace lockstep::selftest {
namespace {

using ops::HashTokens, ops::RandomNormal, ops::SortByBucket;

void random_normal(Call& call) {
  Reals& y = call.out[RandomNormal::kY];
  for (std::size_t i = 0; i < y.size(); ++i) {
    y[i] = standard_normal(call.op<RandomNormal>().random.draw(call.integer(RandomNormal::kPosition), i));
  }
}

void hash_tokens(Call& call) {
  const Shape& shape = call.shape(HashTokens::kRotations);
  const int64_t depth = shape[2];
  const int64_t half = shape[3];
  Reals& buckets = call.out[HashTokens::kBuckets];
  for (int64_t i = 0; i < std::ssize(buckets); ++i) {
    std::vector<double> rotated(2 * half);
    for (int64_t column = 0; column < half; ++column) {
      for (int64_t d = 0; d < depth; ++d) {
        rotated[column] +=
            call.in[HashTokens::kX][i / shape[1] * depth + d].value *
            call.in[HashTokens::kRotations][(i % (shape[0] * shape[1]) * depth + d) * half + column].value;
      }
      rotated[half + column] = -rotated[column];
    }
    buckets[i] = static_cast<double>(std::ranges::max_element(rotated) - rotated.begin());
  }
}

void sort_by_bucket(Call& call) {
  const Shape& shape = call.shape(SortByBucket::kBuckets);
  for (int64_t line = 0; line < shape[0] * shape[2]; ++line) {
    const int64_t sample = line / shape[2];
    std::vector<int64_t> places(shape[1]);
    std::iota(places.begin(), places.end(), 0);
    std::ranges::stable_sort(places, {}, [&](int64_t place) -> int64_t {
      if (call.has(SortByBucket::kLengths) && place >= call.integer(SortByBucket::kLengths, sample))
        return call.op<SortByBucket>().count;
      return call.integer(SortByBucket::kBuckets, (sample * shape[1] + place) * shape[2] + line % shape[2]);
    });
    for (int64_t slot = 0; slot < shape[1]; ++slot)
      call.out[SortByBucket::kOrder][line * shape[1] + slot] = static_cast<double>(places[slot]);
  }
}

void random_normal_case(Example& example) {
  const Value position = example.input("position", i64({1}), cycle({0x1p35 + 3}));
  example.output("y", example.emit(Op(RandomNormal{{3, 433}, random_stream(1, "rotations")}), {position}));
}

auto hashing_case(int64_t tokens, const Shape& rotations, const Filler& filler = normal()) {
  return [=](Example& example) {
    const Value x = example.input("x", example.working({2, tokens, rotations[0] * rotations[2]}), filler);
    const Value buckets = example.emit(Op(HashTokens{}), {x, example.input("rotations", f32(rotations), filler)});
    const Value lengths = example.input("lengths", i32({2}), cycle({static_cast<double>(tokens), 1}));
    example.output("buckets", buckets);
    example.output("order",
                   example.emit(Op(SortByBucket{2 * static_cast<std::int32_t>(rotations[3])}), {buckets, lengths}));
  };
}

}  // namespace

void add_hashing(Table& table) {
  table.define(RandomNormal::kName, random_normal);
  table.define(HashTokens::kName, hash_tokens);
  table.define(SortByBucket::kName, sort_by_bucket);
  table.add("hashing/random_normal", random_normal_case);
  // Rotations are {heads, rounds, depth, buckets / 2}.
  table.add("hashing/two_buckets", hashing_case(1, {1, 1, 1, 1}));
  table.add("hashing/rounds", hashing_case(37, {2, 3, 7, 3}));
  table.add("hashing/many_buckets", hashing_case(35, {1, 1, 16, 43}));
  table.add("hashing/ties", hashing_case(21, {1, 1, 2, 35}, [](int64_t /*index*/, double z) { return std::round(z); }));
}

}  // namespace lockstep::selftest
