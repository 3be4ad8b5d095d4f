#include "lockstep/ops/embedding.h"

#include "lockstep/ops/elementwise.h"
#include "selftest/families.h"

namespace lockstep::selftest {
namespace {

using ops::Embedding, ops::Iota;

void embedding(Call& call) {
  const int64_t width = call.shape(Embedding::kTable).back();
  Reals& y = call.out[Embedding::kY];
  for (int64_t i = 0; i < std::ssize(y); ++i) {
    const int64_t id = call.integer(Embedding::kIds, i / width);
    if (id >= 0) y[i] = call.in[Embedding::kTable][id * width + i % width];
  }
}

void iota(Call& call) {
  Reals& y = call.out[Iota::kY];
  for (int64_t i = 0; i < std::ssize(y); ++i) y[i] = static_cast<double>(i % call.op<Iota>().shape.back());
}

auto lookup_case(const Shape& ids_shape, const Shape& table_shape) {
  return [=](Example& example) {
    const Value table = example.variable("table", example.working(table_shape));
    const Value ids = example.input("ids", i32(ids_shape), integers_below(table_shape[0]));
    example.seed("y", example.emit(Op(Embedding{}), {ids, table}));
  };
}

/// The second lookup takes the first as its addend.
void tokens_and_places_case(Example& example) {
  const Value token_table = example.variable("tokens", example.working({11, 21}));
  const Value place_table = example.variable("places", example.working({9, 21}));
  const Value ids = example.input("ids", i32({3, 7}), integers_below(11));
  const Value tokens = example.emit(Op(Embedding{}), {ids, token_table});
  const Value counting = example.emit(Op(Iota{{3, 7}}));
  const Value places = example.emit(Op(Embedding{}), {counting, place_table});
  example.seed("y", example.emit(Op(ops::Add{}), {tokens, places}));
}

void addend_case(Example& example) {
  const Value table = example.variable("table", example.working({5, 19}));
  const Value ids = example.input("ids", i32({13}), cycle({4, 0, -1, 2, 2, 1, -1}));
  const Value addend = example.variable("addend", example.working({13, 19}));
  example.seed("y", example.emit(Op(Embedding{}), {ids, table, addend}));
}

/// The second lookup's gradient is added to the first one's.
void shared_table_case(Example& example) {
  const Value table = example.variable("table", example.working({23, 24}));
  for (const std::string name : {"first", "second"}) {
    example.seed(name,
                 example.emit(Op(Embedding{}), {example.input(name + "_ids", i32({9}), integers_below(23)), table}));
  }
}

void bypassed_table_case(Example& example) {
  const Value table = example.variable("table", f32({7, 5}));
  add_bypass(example, table);
  example.seed("y", example.emit(Op(Embedding{}), {example.input("ids", i32({4}), integers_below(7)), table}));
}

void iota_case(Example& example) { example.output("y", example.emit(Op(Iota{{5, 3, 2203}}))); }

}  // namespace

void add_embedding(Table& table) {
  table.define(Embedding::kName, embedding);
  table.define(Iota::kName, iota);

  table.add("embedding/one_element", lookup_case({1}, {1, 1}));
  table.add("embedding/repeated_ids", lookup_case({3, 89}, {5, 131}));
  table.add("embedding/unused_rows", lookup_case({2, 7}, {1009, 35}));
  table.add("embedding/aligned", lookup_case({2, 19}, {7, 296}));
  table.add("embedding/many_ids", lookup_case({9, 1031}, {301, 8}));
  table.add("embedding/addend", addend_case);
  table.add("embedding/tokens_and_places", tokens_and_places_case);
  table.add("embedding/shared_table", shared_table_case);
  table.add("embedding/bypassed_table", bypassed_table_case);
  table.add("iota/large", iota_case);
}

}  // namespace lockstep::selftest
