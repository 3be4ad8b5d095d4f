#include "lockstep/data/order.h"

#include <numeric>

#include "data/load.h"
#include "lockstep/core/error.h"
#include "lockstep/data/batch_stream.h"
#include "support/files.h"

namespace lockstep::test {
namespace {

std::vector<int64_t> epoch_order(int64_t epoch, int64_t samples, std::uint64_t seed) {
  std::vector<int64_t> order;
  order.reserve(samples);
  for (int64_t index = 0; index < samples; ++index) order.push_back(sample_at(epoch * samples + index, samples, seed));
  return order;
}

std::vector<int64_t> counting(int64_t first, int64_t count) {
  std::vector<int64_t> numbers(count);
  std::iota(numbers.begin(), numbers.end(), first);
  return numbers;
}

TEST(Order, EachEpochHasEverySampleOnce) {
  for (const int64_t samples : {1, 2, 3, 64, 65, 1000, 4097}) {
    for (const int64_t epoch : {0, 1, 1000000}) {
      std::vector<int64_t> order = epoch_order(epoch, samples, 7);
      std::ranges::sort(order);
      EXPECT_EQ(order, counting(0, samples));
    }
  }
}

TEST(Order, DependsOnEpochAndSeedAndIsEven) {
  EXPECT_NE(epoch_order(0, 100, 0), epoch_order(1, 100, 0));
  EXPECT_NE(epoch_order(0, 100, 0), epoch_order(0, 100, 1));
  std::vector<int> came_first(5);
  for (int64_t epoch = 0; epoch < 5000; ++epoch) ++came_first[sample_at(5 * epoch, 5, 0)];
  for (const int count : came_first) EXPECT_NEAR(count, 1000, 120);  // Over 4 standard deviations.
}

TEST(BatchSplit, CutsTheSameMicroBatchesOnAnyNumberOfRanks) {
  for (int64_t batch = 1; batch <= 13; ++batch) {
    for (int64_t micro = 1; micro <= batch; ++micro) {
      for (int ranks = 1; ranks <= 5; ++ranks) {
        std::vector<int64_t> seen;
        for (int rank = 0; rank < ranks; ++rank) {
          const BatchSplit split{batch, micro, ranks, rank};
          for (int64_t index = split.micro_batches(); index < 2 * split.micro_batches();
               ++index) {  // The second batch.
            const Rows rows = split.rows(100, index);
            EXPECT_EQ((rows.first - 100 - batch) % micro, 0);
            for (const int64_t position : counting(rows.first, rows.count)) seen.push_back(position);
          }
        }
        std::ranges::sort(seen);
        EXPECT_EQ(seen, counting(100 + batch, batch));
      }
    }
  }
}

/// Sample i has the input i + 1 and the label i. Sample 5 cannot be read.
class Numbers final : public Dataset {
 public:
  int64_t size() const override { return 6; }
  void read(int64_t index, const Sample& sample) const override {
    if (index == 5) refuse("sample 5 is damaged");
    sample.bytes(field::kImage)[0] = static_cast<std::byte>(index + 1);
    sample.get<std::int32_t>(field::kLabels)[0] = static_cast<std::int32_t>(index);
  }
};

TEST(BatchStream, PadsAShortMicroBatchAndPassesOnAnErrorWhenItsTurnComes) {
  const Numbers numbers;
  BatchStream stream(numbers, SampleLayout::of_image({1}), {.batch_size = 5, .micro_batch_size = 2}, 0, std::nullopt);
  EXPECT_THAT(values_in<std::int32_t>(stream.next().samples, field::kLabels), ElementsAre(0, 1));
  EXPECT_THAT(stream.next().positions, ElementsAre(2, 3));
  const Batch& last = stream.next();
  EXPECT_EQ(last.real_rows, 1);
  EXPECT_THAT(values_in<std::int32_t>(last.samples, field::kLabels), ElementsAre(4, kNoLabel));
  EXPECT_THAT(values_in<std::byte>(last.samples, field::kImage), ElementsAre(std::byte{5}, std::byte{0}));
  EXPECT_EQ(refusal_of([&] { stream.next(); }), "sample 5 is damaged");
}

TEST(BatchStream, SeveralThreadsFillOneMicroBatchInOrderAndPassOnAnError) {
  const Numbers numbers;
  const SampleLayout large = SampleLayout::of_image({kMebibyte});
  BatchStream stream(numbers, large, {.batch_size = 5, .micro_batch_size = 5}, 0, std::nullopt, /*threads=*/3);
  const Batch& batch = stream.next();
  EXPECT_THAT(values_in<std::int32_t>(batch.samples, field::kLabels), ElementsAre(0, 1, 2, 3, 4));
  EXPECT_EQ(values_in<std::byte>(batch.samples, field::kImage)[4 * kMebibyte], std::byte{5});

  BatchStream last_fails(numbers, large, {.batch_size = 5, .micro_batch_size = 5}, 1, std::nullopt, /*threads=*/3);
  EXPECT_EQ(refusal_of([&] { last_fails.next(); }), "sample 5 is damaged");
}

}  // namespace
}  // namespace lockstep::test
