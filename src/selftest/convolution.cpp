#include "lockstep/ops/convolution.h"

#include "selftest/families.h"
#include "selftest/windows.h"

namespace lockstep::selftest {
namespace {

using ops::Convolution;

void convolution(Call& call) {
  const ops::Window& window = call.op<Convolution>().window;
  const Shape& input = call.shape(Convolution::kX);
  const Shape& output = call.node.outputs[Convolution::kY].shape();
  const int64_t places = int64_t{window.size} * window.size;
  for (int64_t pixel = 0; pixel < output.rows(); ++pixel) {
    for (const Tap& tap : taps_of(pixel, window, input, output)) {
      for (int64_t out = 0; out < output.back(); ++out) {
        for (int64_t in = 0; in < input.back(); ++in) {
          call.out[Convolution::kY][pixel * output.back() + out] +=
              call.in[Convolution::kX][tap.pixel * input.back() + in] *
              call.in[Convolution::kWeight][(out * places + tap.place) * input.back() + in];
        }
      }
    }
  }
}

void add(Table& table, const char* name, const Shape& input, int64_t channels, const ops::Window& window) {
  const auto build = [=](Example& example) {
    const Value x = example.variable("x", example.working(input));
    const Value weight =
        example.variable("weight", example.working({channels, window.size, window.size, input.back()}));
    example.seed("y", example.emit(Op(Convolution{window}), {x, weight}));
  };
  table.add(name, build, {.cuda_roundings = 1});  // cuDNN gives a bf16 convolution's weight gradient in bf16.
}

}  // namespace

void add_convolution(Table& table) {
  table.define(Convolution::kName, convolution);

  // A window is {size, stride, padding}.
  add(table, "convolution/1x1", {3, 5, 7, 19}, 21, {1, 1, 0});
  add(table, "convolution/1x1_strided", {2, 7, 6, 19}, 35, {1, 2, 0});
  add(table, "convolution/1x1_strided_aligned", {2, 8, 8, 32}, 64, {1, 2, 0});
  add(table, "convolution/1x1_strided_few_channels", {5, 28, 28, 3}, 24, {1, 2, 0});
  add(table, "convolution/1x1_strided_one_filter", {5, 56, 56, 7}, 1, {1, 2, 0});
  add(table, "convolution/1x1_strided_half_vector", {2, 28, 28, 8}, 32, {1, 2, 0});
  add(table, "convolution/3x3", {2, 7, 5, 17}, 19, {3, 1, 1});
  add(table, "convolution/3x3_aligned", {2, 4, 4, 32}, 32, {3, 1, 1});
  add(table, "convolution/3x3_winograd", {1, 7, 6, 67}, 65, {3, 1, 1});
  add(table, "convolution/3x3_unpadded", {2, 6, 9, 5}, 7, {3, 1, 0});
  add(table, "convolution/3x3_strided", {3, 8, 7, 18}, 17, {3, 2, 1});
  add(table, "convolution/3x3_unused_edge", {2, 8, 6, 5}, 3, {3, 2, 0});
  add(table, "convolution/7x7_rgb", {2, 15, 18, 3}, 18, {7, 2, 3});
  add(table, "convolution/7x7_gray", {2, 14, 14, 1}, 16, {7, 2, 3});
  add(table, "convolution/7x7_small_image", {2, 2, 3, 3}, 8, {7, 2, 3});
  add(table, "convolution/3x3_gray_large", {5, 29, 31, 1}, 5, {3, 1, 1});
  add(table, "convolution/one_filter", {2, 5, 5, 6}, 1, {3, 1, 1});
  add(table, "convolution/one_pixel_1x1", {3, 1, 1, 67}, 33, {1, 1, 0});
  add(table, "convolution/one_pixel_3x3", {3, 1, 1, 32}, 32, {3, 1, 1});
  add(table, "convolution/one_pixel_3x3_strided", {1, 1, 1, 17}, 19, {3, 2, 1});
  add(table, "convolution/one_pixel_1x1_strided", {2, 1, 1, 16}, 32, {1, 2, 0});
  add(table, "convolution/narrower_than_stride", {2, 7, 2, 16}, 16, {3, 3, 1});
  add(table, "convolution/down_to_one_pixel", {4, 2, 2, 32}, 32, {3, 2, 1});
}

}  // namespace lockstep::selftest
