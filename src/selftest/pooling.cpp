#include "lockstep/ops/pooling.h"

#include "selftest/families.h"
#include "selftest/windows.h"

namespace lockstep::selftest {
namespace {

using ops::GlobalAveragePool, ops::MaxPool;

void max_pool(Call& call) {
  const Shape& output = call.node.outputs[MaxPool::kY].shape();
  const int64_t channels = output.back();
  for (int64_t pixel = 0; pixel < output.rows(); ++pixel) {
    const std::vector<Tap> taps = taps_of(pixel, call.op<MaxPool>().window, call.shape(MaxPool::kX), output);
    for (int64_t channel = 0; channel < channels; ++channel) {
      const auto under = [&](const Tap& tap) { return call.in[MaxPool::kX][tap.pixel * channels + channel]; };
      Tap winner = taps.front();
      for (const Tap& tap : taps) {
        if (std::isnan(under(tap).value) || under(tap).value > under(winner).value) winner = tap;
      }
      call.out[MaxPool::kY][pixel * channels + channel] = under(winner);
      call.out[MaxPool::kWinners][pixel * channels + channel] = static_cast<double>(winner.place);
    }
  }
}

void global_average_pool(Call& call) {
  const Shape& shape = call.shape(GlobalAveragePool::kX);
  const int64_t pixels = shape[1] * shape[2];
  for (int64_t i = 0; i < shape.elements(); ++i) {
    const int64_t sample = i / (pixels * shape.back());
    call.out[GlobalAveragePool::kY][sample * shape.back() + i % shape.back()] +=
        call.in[GlobalAveragePool::kX][i] / static_cast<double>(pixels);
  }
}

auto max_case(const Shape& shape, const ops::Window& window, const Filler& filler = normal()) {
  return [=](Example& example) {
    const Value x = example.variable("x", example.working(shape), filler);
    const std::vector<Value> outputs = example.emit_all(Op(MaxPool{window}), {x});
    example.seed("y", outputs[MaxPool::kY]);
    example.output("winners", outputs[MaxPool::kWinners]);
  };
}

auto average_case(const Shape& shape) {
  return [=](Example& example) {
    const Value x = example.variable("x", example.working(shape), normal(0.5));
    example.seed("y", example.emit(Op(GlobalAveragePool{}), {x}));
  };
}

/// For 5 channels: no two NaNs share one, and the last is -infinity throughout.
double not_finite(int64_t index, double z) {
  if (index % 5 == 4) return -kInfinity;
  return index == 0 || index == 41 || index == 122 ? kNaN : z;
}

}  // namespace

void add_pooling(Table& table) {
  table.define(MaxPool::kName, max_pool);
  table.define(GlobalAveragePool::kName, global_average_pool);

  // A window is {size, stride, padding}.
  table.add("max_pool/large", max_case({5, 29, 26, 35}, {3, 2, 1}));
  table.add("max_pool/aligned", max_case({2, 9, 12, 24}, {3, 2, 1}));
  table.add("max_pool/unused_edge", max_case({2, 7, 5, 3}, {2, 2, 0}));
  table.add("max_pool/gaps", max_case({2, 8, 9, 5}, {2, 3, 0}));
  table.add("max_pool/one_pixel", max_case({3, 1, 1, 17}, {3, 2, 1}));
  table.add("max_pool/widest_window", max_case({1, 17, 16, 37}, {16, 1, 1}));
  table.add("max_pool/ties", max_case({2, 6, 7, 19}, {3, 1, 1}, integers_below(3)));
  table.add("max_pool/negative", max_case({2, 5, 6, 7}, {3, 2, 1}, normal(-10)));
  table.add("max_pool/not_finite", max_case({1, 5, 5, 5}, {3, 2, 1}, not_finite));
  table.add("global_average_pool/one_pixel", average_case({3, 1, 1, 5}));
  table.add("global_average_pool/aligned", average_case({3, 5, 7, 40}));
  table.add("global_average_pool/large", average_case({7, 7, 9, 131}));
}

}  // namespace lockstep::selftest
