// The cases of attention. Each begins with {options, samples, queries, depth}.

#include <algorithm>

#include "lockstep/selftest/attention_case.h"
#include "selftest/attention_reference.h"
#include "selftest/families.h"

namespace lockstep::selftest {
namespace {

using ops::Attention, ops::AttentionOptions;

constexpr bool kPacked = false;
constexpr bool kApart = true;

AttentionOptions causal(AttentionOptions options) {
  options.causal = true;
  return options;
}

AttentionOptions hashed(AttentionOptions options) {
  options.avoids_self = true;
  return options;
}

/// y is rounded after each round, and a gradient after each chunk that adds to it, and before its group is summed.
int roundings_of(const AttentionCase& attention) {
  const AttentionOptions& options = attention.options;
  return (options.chunk > 0 ? 2 : 1) * std::max(1, static_cast<int>(attention.rounds)) +
         (options.kv_heads < options.heads ? 1 : 0);
}

void add(Table& table, const char* name, AttentionCase attention, Tolerance tolerance = {}) {
  table.cases.push_back(case_of(name, std::move(attention), tolerance));
}

void add_plain_attention(Table& table) {
  add(table, "attention/causal_1", {causal({3}), 2, 1, 5});
  add(table, "attention/causal_7_depth_1", {causal({2}), 3, 7, 1});
  add(table, "attention/causal_63", {causal({2}), 2, 63, 7});
  add(table, "attention/causal_64_depth_64", {causal({1}), 1, 64, 64});
  add(table, "attention/causal_65", {causal({3}), 1, 65, 17});
  add(table, "attention/causal_150", {causal({2}), 2, 150, 5});
  add(table, "attention/causal_heads_of_24", {causal({3}), 2, 37, 24});
  add(table, "attention/causal_depth_83", {causal({2}), 1, 18, 83});
  // Whole tiles of cuDNN's, as real models have.
  add(table, "attention/causal_256_depth_16", {causal({1}), 2, 256, 16});
  add(table, "attention/causal_128_depth_128", {causal({1}), 1, 128, 128});
  add(table, "attention/full_1", {{1}, 1, 1, 3});
  add(table, "attention/full_heads_of_24", {{3}, 2, 37, 24});
  add(table, "attention/full_63", {{2}, 1, 63, 9});
  add(table, "attention/full_65", {{1}, 2, 65, 19});
  add(table, "attention/full_150", {{2}, 1, 150, 3});
  // Scores pass 100, where exp() overflows. Each is off by a few times 100 * 2^-24, and so is its weight. The
  // softmax is nearly one-hot, so a query's gradient is what is left of terms |dy| |y| |key| about 4 times its scale,
  // and y's rounding counts 4 times.
  add(table, "attention/large_scores", {.options = causal({1}), .queries = 131, .depth = 8, .deviation = 6},
      {.arithmetic = 3e-5, .inner_roundings = 4});
  add(table, "attention/dropout_causal", {causal({.heads = 2, .dropout = 0.25F}), 2, 70, 11});
  add(table, "attention/dropout_full", {{.heads = 2, .dropout = 0.1F}, 1, 67, 16});
}

/// The cases go on with {..., packed or apart, keys, lengths}. cuDNN takes those whose depth is a multiple of 8.
void add_padded_grouped_and_windowed_attention(Table& table) {
  add(table, "attention/padded", {{2}, 3, 19, 7, kApart, 19, {19, 5, 0}});
  add(table, "attention/causal_padded", {causal({1}), 2, 21, 9, kApart, 21, {21, 10}});
  add(table, "attention/causal_padded_depth_8", {causal({2}), 3, 21, 8, kApart, 21, {10, 0, 21}});
  // With two keys, y is as large as a value, and the rounding of its 16 elements adds up to twice that of one gradient.
  add(table, "attention/cross_to_more", {{2}, 2, 5, 16, kApart, 70, {70, 2}},
      {.inner_roundings = 2, .f16_roundings = 1});
  add(table, "attention/cross_to_fewer", {{1}, 1, 67, 5, kApart, 4, {3}});
  add(table, "attention/cross_grouped_dropout",
      {{.heads = 2, .kv_heads = 1, .dropout = 0.25F}, 3, 23, 16, kApart, 14, {9, 14, 0}});
  add(table, "attention/cross_grouped_unpadded", {{.heads = 4, .kv_heads = 2}, 2, 9, 5, kApart, 13});
  add(table, "attention/grouped", {causal({.heads = 6, .kv_heads = 2}), 2, 19, 7});
  add(table, "attention/window_2", {causal({.window = 2}), 2, 9, 5});
  add(table, "attention/window_70", {causal({.window = 70}), 1, 200, 3});
  add(table, "attention/window_beyond_the_end", {causal({.window = 12}), 1, 11, 5});
  add(table, "attention/window_grouped", {causal({.heads = 4, .kv_heads = 2, .window = 6}), 1, 70, 8});
  // The last queries of the shorter samples have only padding in their windows.
  add(table, "attention/window_padded_dropout",
      {causal({.window = 5, .dropout = 0.25F}), 3, 24, 24, kPacked, 24, {24, 11, 0}});
}

/// The patterns that only our own kernels have. The cases go on with {..., keys, lengths, rounds, has_edges}.
void add_sparse_attention(Table& table) {
  add(table, "sparse_attention/edges", {{2}, 2, 21, 5, kApart, 18, {18, 18}, 0, true});
  add(table, "sparse_attention/edges_grouped_dropout",
      {{.heads = 2, .kv_heads = 1, .dropout = 0.25F}, 1, 17, 9, kPacked, 17, {}, 0, true});
  add(table, "sparse_attention/local_causal", {causal({.heads = 2, .chunk = 8}), 1, 45, 5, kApart});
  add(table, "sparse_attention/local_both_sides", {{.chunk = 5}, 2, 33, 6, kApart, 33, {33, 11}});
  add(table, "sparse_attention/local_long_chunks", {causal({.chunk = 70}), 1, 150, 3, kApart});
  add(table, "sparse_attention/local_window_dropout",
      {causal({.heads = 2, .kv_heads = 1, .window = 9, .chunk = 7, .dropout = 0.25F}), 1, 20, 21});
  add(table, "sparse_attention/avoids_self", {hashed(causal({.heads = 2, .chunk = 16})), 2, 9, 5, kApart, 9, {9, 1}});
  add(table, "sparse_attention/sorted", {hashed(causal({.heads = 2, .chunk = 4})), 1, 24, 8, kApart, 24, {}, 1});
  add(table, "sparse_attention/sorted_rounds",
      {hashed(causal({.heads = 2, .chunk = 6})), 2, 27, 5, kApart, 27, {27, 13}, 3});
  add(table, "sparse_attention/sorted_both_sides", {hashed({.chunk = 8}), 2, 20, 4, kApart, 20, {20, 9}, 2});
  add(table, "sparse_attention/sorted_depth_70", {hashed(causal({.chunk = 4})), 1, 9, 70, kApart, 9, {}, 2});
  add(table, "sparse_attention/sorted_long_chunks", {hashed(causal({.chunk = 66})), 1, 100, 3, kApart, 100, {}, 2});
  add(table, "sparse_attention/sorted_grouped_window",
      {hashed(causal({.heads = 2, .kv_heads = 1, .window = 7, .chunk = 8})), 1, 20, 5, kPacked, 20, {}, 2});
}

}  // namespace

Case case_of(std::string name, AttentionCase attention, Tolerance tolerance) {
  if (tolerance.inner_roundings == 0) tolerance.inner_roundings = roundings_of(attention);
  // cuDNN also rounds the weights and the scores' gradients, to multiply them on tensor cores.
  if (attention.depth % 8 == 0 && attention.options.chunk == 0 && !attention.has_edges) tolerance.cuda_roundings = 2;
  attention.options.random = random_stream(1, "attention");
  Case made{.name = std::move(name), .build = attention, .tolerance = tolerance};
  if (attention.options.dropout == 0) return made;
  // Each backend draws its own mask, so the reference takes the backend's, once that has been checked.
  made.adapt = [attention](References& references, Backend& backend, DType precision) {
    const std::vector<bool> kept = attention.recover_mask(backend, precision);
    attention.check_drop_rate(kept, references);
    references[Attention::kName] = [kept](Call& call) { reference_attention(call, kept); };
  };
  return made;
}

void add_attention(Table& table) {
  table.define(Attention::kName, [](Call& call) { reference_attention(call, {}); });
  add_plain_attention(table);
  add_padded_grouped_and_windowed_attention(table);
  add_sparse_attention(table);
}

}  // namespace lockstep::selftest
