#include "lockstep/ops/tokens.h"

#include "selftest/families.h"

namespace lockstep::selftest {
namespace {

using ops::CountTokens, ops::GridPositions, ops::ShiftTokens;

void count_tokens(Call& call) {
  const Shape& shape = call.shape(CountTokens::kIds);
  for (int64_t i = 0; i < shape.elements(); ++i) {
    if (call.integer(CountTokens::kIds, i) >= 0) call.out[CountTokens::kLengths][i / shape[1]] += 1;
  }
}

void shift_tokens(Call& call) {
  const Shape& shape = call.shape(ShiftTokens::kIds);
  for (int64_t first = 0; first < shape.elements(); first += shape[1]) {
    call.out[ShiftTokens::kY][first] = call.op<ShiftTokens>().start;
    for (int64_t i = first + 1; i < first + shape[1]; ++i)
      call.out[ShiftTokens::kY][i] = call.in[ShiftTokens::kIds][i - 1];
  }
}

void grid_positions(Call& call) {
  const double columns = call.op<GridPositions>().columns;
  for (std::size_t i = 0; i < call.in[GridPositions::kPositionIds].size(); ++i) {
    const double place = call.in[GridPositions::kPositionIds][i].value;
    call.out[GridPositions::kRows][i] = std::floor(place / columns);
    call.out[GridPositions::kColumns][i] = std::fmod(place, columns);
  }
}

/// The first row is all padding, and each later one has more tokens.
auto padded_rows_case(const Shape& shape) {
  return [=](Example& example) {
    const Value ids = example.input("ids", i32(shape), [=](int64_t index, double z) {
      return index % shape[1] < index / shape[1] * shape[1] / (shape[0] - 1) ? integers_below(50)(index, z) : -1;
    });
    example.output("lengths", example.emit(Op(CountTokens{}), {ids}));
    example.output("shifted", example.emit(Op(ShiftTokens{7}), {ids}));
  };
}

void grid_case(Example& example) {
  const Value places = example.input("places", i32({3, 411}), integers_below(1000));
  const std::vector<Value> coordinates = example.emit_all(Op(GridPositions{24}), {places});
  example.output("rows", coordinates[GridPositions::kRows]);
  example.output("columns", coordinates[GridPositions::kColumns]);
}

}  // namespace

void add_tokens(Table& table) {
  table.define(CountTokens::kName, count_tokens);
  table.define(ShiftTokens::kName, shift_tokens);
  table.define(GridPositions::kName, grid_positions);
  table.add("tokens/one", padded_rows_case({2, 1}));
  table.add("tokens/long", padded_rows_case({4, 531}));
  table.add("tokens/grid", grid_case);
}

}  // namespace lockstep::selftest
