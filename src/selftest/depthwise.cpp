#include "lockstep/ops/depthwise.h"

#include "selftest/families.h"
#include "selftest/windows.h"

namespace lockstep::selftest {
namespace {

using ops::Depthwise;

void depthwise(Call& call) {
  const auto [size, flipped] = call.op<Depthwise>();
  const Shape& shape = call.shape(Depthwise::kX);
  const int64_t channels = shape.back();
  for (int64_t pixel = 0; pixel < shape.rows(); ++pixel) {
    const std::vector<Tap> taps = taps_of(pixel, {size, 1, size / 2}, shape, shape);
    for (int64_t channel = 0; channel < channels; ++channel) {
      Real& sum = call.out[Depthwise::kY][pixel * channels + channel];
      if (call.has(Depthwise::kBias)) sum = call.in[Depthwise::kBias][channel];
      for (const Tap& tap : taps) {
        const int64_t place = flipped ? int64_t{size} * size - 1 - tap.place : tap.place;
        sum += call.in[Depthwise::kX][tap.pixel * channels + channel] *
               call.in[Depthwise::kFilters][place * channels + channel];
      }
    }
  }
}

auto depthwise_case(const Shape& shape, const Depthwise& op, bool has_bias) {
  return [=](Example& example) {
    const Value x = example.variable("x", example.working(shape));
    const Value filters = example.variable("filters", example.working({int64_t{op.size} * op.size, shape.back()}));
    const Value bias = has_bias ? example.variable("bias", f32({shape.back()})) : Value{};
    example.seed("y", example.emit(Op(op), {x, filters, bias}));
  };
}

}  // namespace

void add_depthwise(Table& table) {
  table.define(Depthwise::kName, depthwise);
  table.add("depthwise/7x7", depthwise_case({2, 9, 10, 19}, {7}, /*has_bias=*/true));
  table.add("depthwise/7x7_aligned_small_image", depthwise_case({3, 2, 1, 96}, {7}, /*has_bias=*/true));
  table.add("depthwise/3x3_flipped_wide", depthwise_case({1, 3, 59, 40}, {3, /*flipped=*/true}, /*has_bias=*/false));
  table.add("depthwise/9x9", depthwise_case({1, 6, 11, 3}, {9}, /*has_bias=*/false));
}

}  // namespace lockstep::selftest
