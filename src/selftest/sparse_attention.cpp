#include <algorithm>

#include "lockstep/ops/attention.h"
#include "lockstep/ops/hashing.h"
#include "selftest/families.h"

namespace lockstep::selftest {
namespace {

using ops::Attention, ops::AttentionPattern;

using Chunks = std::vector<std::vector<int64_t>>;

/// The tokens of each chunk of each round, for one head of one sample.
Chunks cut_into_chunks(const Call& call, int64_t head) {
  const AttentionPattern& pattern = call.op<Attention>().pattern;
  const int64_t tokens = call.shape(Attention::kKeys)[1];
  const bool sorted = call.has(Attention::kOrder);
  const int64_t slots = tokens * (sorted ? call.shape(Attention::kOrder)[1] / pattern.heads : 1);
  Chunks chunks;
  for (int64_t slot = 0; slot < slots; ++slot) {
    if (slot % tokens % (pattern.chunk > 0 ? pattern.chunk : tokens) == 0) chunks.emplace_back();
    chunks.back().push_back(sorted ? call.integer(Attention::kOrder, head * slots + slot) : slot);
  }
  return chunks;
}

/// Each as often as the query meets it.
std::vector<int64_t> keys_seen(const Call& call, const Chunks& chunks, int64_t sample, int64_t query) {
  const AttentionPattern& pattern = call.op<Attention>().pattern;
  const bool sorted = call.has(Attention::kOrder);
  const int64_t count = std::ssize(chunks);
  std::vector<int64_t> keys;
  for (int64_t own = 0; own < count; ++own) {
    if (pattern.chunk > 0 && std::ranges::count(chunks[own], query) == 0) continue;
    for (int64_t other = own - 1; other <= own + (sorted ? 0 : 1); ++other) {
      if (!sorted && (other < 0 || other >= count)) continue;
      std::ranges::copy(chunks[(other + count) % count], std::back_inserter(keys));
    }
  }
  std::erase_if(keys, [&](int64_t key) {
    const int64_t edge = (sample * call.shape(Attention::kKeys)[1] + key) * call.shape(Attention::kQueries)[1] + query;
    return (call.has(Attention::kEdges) && call.integer(Attention::kEdges, edge) == 0) ||
           (call.has(Attention::kLengths) && key >= call.integer(Attention::kLengths, sample)) ||
           (pattern.causal && key > query) || (pattern.avoids_self && key == query);
  });
  return keys;
}

void attend_sparsely(Call& call) {
  const AttentionPattern& pattern = call.op<Attention>().pattern;
  const Shape& shape = call.shape(Attention::kQueries);
  const int64_t depth = shape.back() / pattern.heads;
  for (int64_t head = 0; head < shape[0] * pattern.heads; ++head) {
    const int64_t sample = head / pattern.heads;
    const auto at = [&](int slot, int64_t token) {
      return (sample * call.shape(slot)[1] + token) * shape.back() + head % pattern.heads * depth;
    };
    const Chunks chunks = cut_into_chunks(call, head);
    for (int64_t query = 0; query < shape[1]; ++query) {
      std::vector<int64_t> keys = keys_seen(call, chunks, sample, query);
      if (keys.empty() && pattern.avoids_self) keys = {query};
      if (keys.empty()) continue;
      Reals scores(keys.size());
      for (std::size_t index = 0; index < keys.size(); ++index) {
        for (int64_t d = 0; d < depth; ++d) {
          scores[index] += call.in[Attention::kQueries][at(Attention::kQueries, query) + d] *
                           call.in[Attention::kKeys][at(Attention::kKeys, keys[index]) + d];
        }
        scores[index] = scores[index] / std::sqrt(depth);
      }
      const Real normalizer = log_sum_exp(scores);
      for (std::size_t index = 0; index < keys.size(); ++index) {
        const Real weight = exp(scores[index] - normalizer);
        for (int64_t d = 0; d < depth; ++d) {
          call.out[Attention::kY][at(Attention::kQueries, query) + d] +=
              weight * call.in[Attention::kValues][at(Attention::kValues, keys[index]) + d];
        }
      }
    }
  }
}

struct SparseCase {
  AttentionPattern pattern;
  int64_t depth;
  int64_t queries;
  std::vector<double> lengths;  ///< Of each sample. None: one sample with no padding.
  int64_t rounds = 0;
  int64_t keys = queries;
  bool has_edges = false;

  void operator()(Example& example) const {
    constexpr int kBuckets = 6;
    const int64_t samples = std::max<int64_t>(1, std::ssize(lengths));
    const auto tokens = [&](const char* name, int64_t count) {
      return example.variable(name, example.working({samples, count, pattern.heads * depth}));
    };
    std::vector inputs{tokens("queries", queries), tokens("keys", keys), tokens("values", keys)};
    inputs.push_back(lengths.empty() ? Value{} : example.input("lengths", i32({samples}), cycle(lengths)));
    if (rounds > 0) {
      const Value buckets =
          example.input("buckets", i32({samples, queries, pattern.heads * rounds}), integers_below(kBuckets));
      inputs.push_back(example.emit(Op(ops::SortByBucket{kBuckets}), {buckets, inputs.back()}));
    }
    inputs.resize(Attention::kInputs);
    if (has_edges) inputs[Attention::kEdges] = example.input("edges", f32({samples, keys, queries}), integers_below(2));
    example.seed("y", example.emit(Op(Attention{pattern}), inputs));
  }
};

}  // namespace

void add_sparse_attention(Table& table) {
  table.define(Attention::kName, attend_sparsely);
  // y is rounded after each round, and a gradient after each chunk that adds to it.
  const auto add = [&](const char* name, const SparseCase& attention) {
    const int parts = attention.pattern.chunk > 0 ? 2 : 1;
    table.add(name, attention, {.inner_roundings = parts * std::max(1, static_cast<int>(attention.rounds))});
  };
  // {{heads, causal, chunk, avoids_self}, depth, queries, lengths, rounds, keys}
  add("sparse_attention/padded", {{2}, 7, 19, {19, 5, 0}});
  // With two keys, y is as large as a value, and the rounding of its 16 elements adds up to twice that of one gradient.
  table.add("sparse_attention/cross_to_more", SparseCase{{2}, 16, 5, {70, 2}, 0, 70}, {.inner_roundings = 2});
  add("sparse_attention/cross_to_fewer", {{1}, 5, 67, {3}, 0, 4});
  add("sparse_attention/edges", {{2}, 5, 21, {18, 18}, 0, 18, true});
  add("sparse_attention/causal_padded", {{1, true}, 9, 21, {21, 10}});
  add("sparse_attention/local_causal", {{2, true, 8}, 5, 45, {}});
  add("sparse_attention/local_both_sides", {{1, false, 5}, 6, 33, {33, 11}});
  add("sparse_attention/local_long_chunks", {{1, true, 70}, 3, 150, {}});
  add("sparse_attention/avoids_self", {{2, true, 16, true}, 5, 9, {9, 1}});
  add("sparse_attention/sorted", {{2, true, 4, true}, 8, 24, {}, 1});
  add("sparse_attention/sorted_rounds", {{2, true, 6, true}, 5, 27, {27, 13}, 3});
  add("sparse_attention/sorted_both_sides", {{1, false, 8, true}, 4, 20, {20, 9}, 2});
  add("sparse_attention/sorted_depth_70", {{1, true, 4, true}, 70, 9, {}, 2});
  add("sparse_attention/sorted_long_chunks", {{1, true, 66, true}, 3, 100, {}, 2});
}

}  // namespace lockstep::selftest
