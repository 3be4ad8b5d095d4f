#include "lockstep/ops/vision.h"

#include <algorithm>

#include "selftest/families.h"
#include "selftest/standard_normal.h"

namespace lockstep::selftest {
namespace {

using ops::Erase, ops::ResizePositions, ops::ScaleSamples;

void scale_samples(Call& call) {
  const Shape& shape = call.shape(ScaleSamples::kX);
  for (int64_t at = 0; at < shape.elements(); ++at) {
    Real sum = call.in[ScaleSamples::kX][at] * call.in[ScaleSamples::kFactors][at * shape[0] / shape.elements()];
    if (call.has(ScaleSamples::kResidual)) sum += call.in[ScaleSamples::kResidual][at];
    call.out[ScaleSamples::kY][at] = call.op<ScaleSamples>().relu && sum.value <= 0 ? 0 : sum;
  }
}

void erase_boxes(Call& call) {
  const auto& op = call.op<Erase>();
  const Shape& shape = call.shape(Erase::kX);
  call.out[Erase::kY] = call.in[Erase::kX];
  for (int64_t sample = 0; sample < shape[0]; ++sample) {
    const auto box = [&](int64_t field) { return call.integer(Erase::kBoxes, 4 * sample + field); };
    for (int64_t row = box(0); row < box(0) + box(2); ++row) {
      for (int64_t at = box(1) * shape[3]; at < (box(1) + box(3)) * shape[3]; ++at) {
        const int64_t element = row * shape[2] * shape[3] + at;
        const RandomBits bits = op.random.draw(call.integer(Erase::kPositions, sample), element);
        call.out[Erase::kY][sample * shape.elements() / shape[0] + element] = op.with_noise ? standard_normal(bits) : 0;
      }
    }
  }
}

/// The share that element `source` of a line of `from` has in element `target` of a line of `to`.
double bicubic_share(int64_t source, int64_t from, int64_t target, int64_t to) {
  constexpr double kSlope = -0.75;
  const double centre = (static_cast<double>(target) + 0.5) * static_cast<double>(from) / static_cast<double>(to) - 0.5;
  double share = 0;
  for (int64_t tap = -2; tap < from + 2; ++tap) {
    const double d = std::abs(static_cast<double>(tap) - centre);
    if (std::clamp<int64_t>(tap, 0, from - 1) != source || d >= 2) continue;
    share += d <= 1 ? (d - 1) * ((kSlope + 2) * d * d - d - 1) : kSlope * (d - 1) * (d - 2) * (d - 2);
  }
  return share;
}

void resize_positions(Call& call) {
  const auto [rows, columns, new_rows, new_columns] = call.op<ResizePositions>();
  const Reals& table = call.in[ResizePositions::kTable];
  Reals& resized = call.out[ResizePositions::kResized];
  const int64_t width = call.shape(ResizePositions::kTable).back();
  std::copy_n(table.begin(), width, resized.begin());
  for (int64_t target = 0; target < new_rows * new_columns; ++target) {
    for (int64_t source = 0; source < rows * columns; ++source) {
      const double share = bicubic_share(source / columns, rows, target / new_columns, new_rows) *
                           bicubic_share(source % columns, columns, target % new_columns, new_columns);
      for (int64_t at = 0; at < width; ++at)
        resized[(1 + target) * width + at] += share * table[(1 + source) * width + at];
    }
  }
}

auto scale_samples_case(const Shape& shape, bool has_residual, bool relu) {
  return [=](Example& example) {
    const Value x = example.variable("x", example.working(shape));
    const Value factors = example.input("factors", f32({shape[0], 1}), cycle({1.25, 0, 2}));
    const Value residual = has_residual ? example.variable("residual", example.working(shape)) : Value{};
    example.seed("y", example.emit(Op(ScaleSamples{relu}), {x, factors, residual}));
  };
}

auto erase_case(bool with_noise) {
  return [=](Example& example) {
    const Value x = example.input("x", example.working({4, 9, 11, 3}));
    const Value boxes = example.input("boxes", i32({4, 4}), cycle({2, 3, 4, 5, 0, 0, 0, 0, 0, 0, 9, 11, 8, 10, 1, 1}));
    const Value positions = example.input("positions", i64({4}), cycle({7, 8, 0x1p40, 3}));
    example.output("y", example.emit(Op(Erase{with_noise, random_stream(1, "erase")}), {x, boxes, positions}));
  };
}

auto resize_positions_case(const ResizePositions& op) {
  return [=](Example& example) {
    const Value table = example.input("table", example.working({1 + op.rows * op.columns, 19}));
    example.output("resized", example.emit(Op(op), {table}));
  };
}

}  // namespace

void add_vision(Table& table) {
  table.define(ScaleSamples::kName, scale_samples);
  table.define(Erase::kName, erase_boxes);
  table.define(ResizePositions::kName, resize_positions);
  table.add("scale_samples/plain", scale_samples_case({5, 7, 19}, /*has_residual=*/false, /*relu=*/false));
  table.add("scale_samples/residual", scale_samples_case({4, 131, 40}, /*has_residual=*/true, /*relu=*/false));
  table.add("scale_samples/residual_relu", scale_samples_case({5, 3, 3, 19}, /*has_residual=*/true, /*relu=*/true));
  table.add("erase/zeros", erase_case(/*with_noise=*/false));
  table.add("erase/noise", erase_case(/*with_noise=*/true));
  table.add("resize_positions/larger", resize_positions_case({4, 3, 7, 6}));
  table.add("resize_positions/smaller", resize_positions_case({7, 7, 3, 1}));
}

}  // namespace lockstep::selftest
