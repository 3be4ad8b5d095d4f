#include "lockstep/ops/layout.h"

#include <algorithm>

#include "lockstep/ops/elementwise.h"
#include "selftest/families.h"

namespace lockstep::selftest {
namespace {

using ops::Slice, ops::SwapAxes;

void swap_axes(Call& call) {
  const Shape& shape = call.shape(SwapAxes::kX);
  auto y = call.out[SwapAxes::kY].begin();
  for (int64_t a = 0; a < shape[0]; ++a) {
    for (int64_t c = 0; c < shape[2]; ++c) {
      for (int64_t b = 0; b < shape[1]; ++b) {
        y = std::copy_n(&call.in[SwapAxes::kX][((a * shape[1] + b) * shape[2] + c) * shape[3]], shape[3], y);
      }
    }
  }
}

void slice(Call& call) {
  const auto& op = call.op<Slice>();
  const Shape& shape = call.shape(Slice::kX);
  const int64_t width = shape.elements() / shape[0] / shape[1];
  for (int64_t sample = 0; sample < shape[0]; ++sample) {
    for (int64_t token = std::max<int64_t>(op.first, 0); token < std::min(op.first + op.length, shape[1]); ++token) {
      for (int64_t column = 0; column < width; ++column) {
        call.out[Slice::kY][(sample * op.length + token - op.first) * width + column] =
            op.factor * call.in[Slice::kX][(sample * shape[1] + token) * width + column];
      }
    }
  }
}

auto unary_case(const Op& op, const Shape& shape) {
  return [=](Example& example) {
    const Value x = example.variable("x", example.working(shape));
    example.seed("y", example.emit(op, {x}));
  };
}

/// The second slice takes the first as its addend.
auto join_case(int64_t width) {
  return [=](Example& example) {
    const Value front = example.variable("front", example.working({3, 2, width}));
    const Value back = example.variable("back", example.working({3, 5, width}));
    const Value padded_front = example.emit(Op(Slice{0, 7}), {front});
    const Value padded_back = example.emit(Op(Slice{-2, 7}), {back});
    example.seed("y", example.emit(Op(ops::Add{}), {padded_front, padded_back}));
  };
}

void slice_onto_case(Example& example) {
  const Value x = example.variable("x", example.working({2, 3, 19}));
  const Value addend = example.variable("addend", example.working({2, 4, 19}));
  example.seed("y", example.emit(Op(Slice{1, 4}), {x, addend}));
}

/// As a reversible layer takes a chunk of a branch off its stream.
auto slice_off_stream_case(int64_t width) {
  return [=](Example& example) {
    const Value branch = example.variable("branch", example.working({2, 3, width}));
    const Value stream = example.variable("stream", f32({2, 9, width}));
    example.seed("y", example.emit(Op(Slice{-4, 9, DType::kF32, -1}), {branch, stream}));
  };
}

/// As a share is placed for an all-gather. Only the written part may be read.
void slice_unpadded_case(Example& example) {
  const Value share = example.input("share", f32({1, 4104}));
  const Value placed =
      example.emit(Op(Slice{.first = -4104, .length = 12312, .dtype = example.precision(), .pads = false}), {share});
  example.output("y", example.emit(Op(Slice{4104, 4104}), {placed}));
}

}  // namespace

void add_layout(Table& table) {
  table.define(SwapAxes::kName, swap_axes);
  table.define(Slice::kName, slice);

  table.add("swap_axes/small", unary_case(Op(SwapAxes{}), {2, 3, 5, 7}));
  table.add("swap_axes/aligned", unary_case(Op(SwapAxes{}), {9, 7, 6, 48}));
  table.add("swap_axes/wide", unary_case(Op(SwapAxes{}), {1, 2, 3, 301}));
  table.add("slice/first_token", unary_case(Op(Slice{0, 1}), {3, 5, 37}));
  table.add("slice/middle", unary_case(Op(Slice{2, 11}), {3, 17, 531}));
  table.add("slice/columns", unary_case(Op(Slice{-3, 12}), {37, 5}));
  table.add("slice/long", unary_case(Op(Slice{1, 3}), {2, 3, 6007}));
  table.add("slice/off_stream", slice_off_stream_case(19));
  table.add("slice/off_stream_aligned", slice_off_stream_case(40));
  table.add("slice/unpadded", slice_unpadded_case);
  table.add("slice/onto", slice_onto_case);
  table.add("slice/join", join_case(21));
  table.add("slice/join_aligned", join_case(264));
}

}  // namespace lockstep::selftest
