// Attention in tiles with a running softmax (Dao et al. 2022). A thread takes one chunk of one head at a time.

#include <omp.h>

#include "backend/cpu/simd/attention_head.h"

namespace lockstep::cpu {

using ops::Attention, ops::AttentionGrad, ops::SelfAttention, ops::SelfAttentionGrad;

namespace {

constexpr float kSawNothing = kernels::AttentionGeometry::kSawNothing;

/// Each query's softmax so far: its largest score, and its sum of exp(score - peak).
struct RunningSoftmax {
  /// Covers a new tile of scores, and rescales what has been summed under the old peaks.
  void raise_peaks(const Head& head, Tile scores, int64_t keys, Tile outputs_by_column) {
    for (int64_t query = 0; query < head.queries.padded; query += kLanes) {
      const Vec old_peak = load(&peaks[query]);
      Vec peak = old_peak;
      for (int64_t key = 0; key < keys; ++key) peak = max(peak, load(scores[key] + query));
      const Vec shrink = Math::exp(old_peak - peak);
      store(&peaks[query], peak);
      store(&totals[query], load(&totals[query]) * shrink);
      for (int64_t d = 0; d < head.depth; ++d) {
        store(outputs_by_column[d] + query, load(outputs_by_column[d] + query) * shrink);
      }
    }
  }

  PerQuery peaks;
  PerQuery totals;
};

/// A later round goes on with the softmax where the one before has left it, in y and log_sum_exp.
template <class T>
void attend(Head& head, const Qkv<const T>& in, Heads<T> y, float* log_sum_exp) {
  const Places& queries = head.queries;
  const Tile keys = head.take(head.keys.padded, head.depth);
  const Tile values = head.take(head.keys.padded, head.depth);
  const Tile rows = head.take(kTile, head.depth);
  const Tile queries_by_column = head.take(head.depth, kTile);
  const Tile outputs_by_column = head.take(head.depth, kTile);
  const Tile weights = head.take(kTile, kTile);
  head.gather(keys, in.keys, head.keys);
  head.gather(values, in.values, head.keys);
  log_sum_exp += head.index * head.geometry.queries;

  while (head.next_queries()) {
    head.gather(rows, in.queries, queries, head.scale);
    transpose(queries_by_column, rows, queries.padded, head.depth);
    RunningSoftmax softmax{};
    for (int64_t query = 0; query < queries.padded; ++query) {
      softmax.peaks[query] = head.round > 0 && query < queries.count ? log_sum_exp[queries[query]] : kSawNothing;
      softmax.totals[query] = softmax.peaks[query] == kSawNothing ? 0 : 1;
    }
    if (head.round > 0) {
      head.gather(rows, y, queries);
      transpose(outputs_by_column, rows, queries.padded, head.depth);
    } else {
      Head::clear(outputs_by_column, head.depth);
    }

    for (int64_t first_key = 0; first_key < head.key_end; first_key += kTile) {
      const int64_t count = min(kTile, head.key_end - first_key);
      head.score(weights, keys, first_key, count, queries_by_column);
      softmax.raise_peaks(head, weights, count, outputs_by_column);
      for (int64_t key = 0; key < count; ++key) {
        head.for_each_dropout_pack(first_key + key, [&](int64_t query, Vec kept) {
          const Vec weight = Math::exp(load(weights[key] + query) - load(&softmax.peaks[query]));
          store(&softmax.totals[query], load(&softmax.totals[query]) + weight);
          store(weights[key] + query, weight * kept);
        });
      }
      multiply(Into::kAdd, outputs_by_column, transposed(values.from_row(first_key)), weights,
               {head.depth, queries.padded, count});
    }

    transpose(rows, outputs_by_column, head.depth, queries.padded);
    const bool falls_back = head.geometry.avoids_self && head.round + 1 == head.geometry.rounds;
    for (int64_t query = 0; query < queries.count; ++query) {
      const Places one{queries.places + query, 1, 1};
      const float total = softmax.totals[query];
      if (total == 0 && falls_back) head.gather(rows.from_row(query), in.values, one);
      head.scatter(Into::kReplace, y, one, rows.from_row(query), total == 0 ? 1 : 1 / total);
      log_sum_exp[queries[query]] = total == 0 ? kSawNothing : softmax.peaks[query] + __builtin_logf(total);
    }
  }
}

/// What the backward pass reads.
template <class T>
struct Saved {
  Qkv<const T> in;
  Heads<const T> y;
  Heads<const T> dy;
  const float* log_sum_exp;
};

template <class T>
void attend_backward(Head& head, const Saved<T>& saved, Into into, const Qkv<T>& gradients) {
  const Tile keys = head.take(head.keys.padded, head.depth);
  const Tile values = head.take(head.keys.padded, head.depth);
  const Tile dkeys = head.take(head.keys.padded, head.depth);
  const Tile dvalues = head.take(head.keys.padded, head.depth);
  const Tile queries = head.take(kTile, head.depth);
  const Tile doutputs = head.take(kTile, head.depth);
  const Tile dqueries = head.take(kTile, head.depth);
  const Tile queries_by_column = head.take(head.depth, kTile);
  const Tile doutputs_by_column = head.take(head.depth, kTile);
  const Tile weights = head.take(kTile, kTile);
  const Tile dscores = head.take(kTile, kTile);
  head.gather(keys, saved.in.keys, head.keys);
  head.gather(values, saved.in.values, head.keys);
  Head::clear(dkeys, head.keys.padded);
  Head::clear(dvalues, head.keys.padded);

  while (head.next_queries()) {
    const int64_t columns = head.queries.padded;
    head.gather(queries, saved.in.queries, head.queries, head.scale);
    head.gather(doutputs, saved.dy, head.queries);
    transpose(queries_by_column, queries, columns, head.depth);
    transpose(doutputs_by_column, doutputs, columns, head.depth);
    Head::clear(dqueries, columns);

    // dy . y is the mean of the weights' gradients under the weights, which the softmax's gradient subtracts.
    PerQuery mean_dweights{};
    PerQuery normalizers{};
    for (int64_t query = 0; query < head.queries.count; ++query) {
      const T* output = head.row_of(saved.y, head.queries[query]);
      mean_dweights[query] =
          sum_packs(head.geometry.depth, [&](auto pack) { return pack.load(doutputs[query]) * pack.load(output); });
      normalizers[query] = saved.log_sum_exp[head.index * head.geometry.queries + head.queries[query]];
      if (normalizers[query] == kSawNothing && head.geometry.avoids_self && head.round == 0) {
        head.scatter(Into::kAdd, gradients.values, {head.queries.places + query, 1, 1}, doutputs.from_row(query));
      }
    }

    for (int64_t first_key = 0; first_key < head.key_end; first_key += kTile) {
      const int64_t count = min(kTile, head.key_end - first_key);
      head.score(weights, keys, first_key, count, queries_by_column);
      multiply(Into::kReplace, dscores, plain(values.from_row(first_key)), doutputs_by_column,
               {count, columns, head.geometry.depth});
      for (int64_t key = 0; key < count; ++key) {
        head.for_each_dropout_pack(first_key + key, [&](int64_t query, Vec kept) {
          const Vec weight = Math::exp(load(weights[key] + query) - load(&normalizers[query]));
          store(dscores[key] + query, weight * (load(dscores[key] + query) * kept - load(&mean_dweights[query])));
          store(weights[key] + query, weight * kept);
        });
      }
      const int64_t real = head.queries.count;
      multiply(Into::kAdd, dvalues.from_row(first_key), plain(weights), doutputs, {count, head.depth, real});
      multiply(Into::kAdd, dkeys.from_row(first_key), plain(dscores), queries, {count, head.depth, real});
      multiply(Into::kAdd, dqueries, transposed(dscores), keys.from_row(first_key),
               {round_up(real, kProductRows), head.depth, count});
    }
    head.scatter(into, gradients.queries, head.queries, dqueries, head.scale);
  }
  head.scatter(into, gradients.keys, head.keys, dkeys);
  head.scatter(into, gradients.values, head.keys, dvalues);
}

/// Calls body(head) on all threads, for every chunk, and never at once for two that see the same key. The first chunk
/// goes alone, because its keys may be those of another round.
template <class Body>
void parallel_chunks(const AttentionSetting& setting, const Launch& launch, Body body) {
  const kernels::AttentionGeometry& geometry = setting.geometry;
  const int64_t floats_per_thread = AttentionScratch(geometry).floats();
  const int64_t stride = 2 + geometry.after();
  for (int64_t round = 0; round < geometry.rounds; ++round) {
    for (int64_t first = 0; first <= stride && first < geometry.chunks(); ++first) {
      const int64_t count = first == 0 ? 1 : ceil_div(geometry.chunks() - first, stride);
      parallel_blocks(geometry.samples * geometry.heads * count, 1, [&](int64_t task, int64_t /*end*/) {
        Head head(setting, task / count, round, first + task % count * stride,
                  launch.scratch<float>() + omp_get_thread_num() * floats_per_thread);
        body(head);
      });
    }
  }
}

template <class Self>
AttentionSetting packed_setting(const Self& op, const Launch& launch) {
  return {.geometry = op.options.geometry(launch.inputs[Self::kQkv].shape()),
          .dropout = op.options.dropout,
          .random = op.options.random,
          .positions = launch.in<int64_t>(Self::kPositions)};
}

template <class Self>
AttentionSetting apart_setting(const Self& op, const Launch& launch) {
  const auto& in = launch.inputs;
  return {op.pattern.geometry(in[Self::kQueries].shape(), in[Self::kKeys].shape(), in[Self::kOrder].type),
          launch.in<std::int32_t>(Self::kLengths), launch.in<std::int32_t>(Self::kOrder),
          launch.in<float>(Self::kEdges)};
}

}  // namespace

template <>
void run<kIsa>(const SelfAttention& op, const Launch& launch) {
  using Self = SelfAttention;
  with_element_type(launch.inputs[Self::kQkv], [&]<class T>(T) {
    parallel_chunks(packed_setting(op, launch), launch, [&](Head& head) {
      attend(head, packed_in<const T>(launch.inputs[Self::kQkv]), heads_of<T>(launch.outputs[Self::kY]),
             launch.out<float>(Self::kLogSumExp));
    });
  });
}

template <>
void run<kIsa>(const SelfAttentionGrad& op, const Launch& launch) {
  using Self = SelfAttentionGrad;
  with_element_type(launch.inputs[Self::kQkv], [&]<class T>(T) {
    const Saved<T> saved{packed_in<const T>(launch.inputs[Self::kQkv]), heads_of<const T>(launch.inputs[Self::kY]),
                         heads_of<const T>(launch.inputs[Self::kDy]), launch.in<float>(Self::kLogSumExp)};
    parallel_chunks(packed_setting(op, launch), launch, [&](Head& head) {
      attend_backward(head, saved, Into::kReplace, packed_in<T>(launch.outputs[Self::kDqkv]));
    });
  });
}

template <>
void run<kIsa>(const Attention& op, const Launch& launch) {
  using Self = Attention;
  with_element_type(launch.inputs[Self::kQueries], [&]<class T>(T) {
    parallel_chunks(apart_setting(op, launch), launch, [&](Head& head) {
      attend(head, apart_in<const T>(&launch.inputs[Self::kQueries]), heads_of<T>(launch.outputs[Self::kY]),
             launch.out<float>(Self::kLogSumExp));
    });
  });
}

template <>
void run<kIsa>(const AttentionGrad& op, const Launch& launch) {
  using Self = AttentionGrad;
  with_element_type(launch.inputs[Self::kQueries], [&]<class T>(T) {
    for (const int slot : {Self::kDqueries, Self::kDkeys, Self::kDvalues}) {
      parallel_zero(launch.out<T>(slot), launch.outputs[slot].elements());
    }
    const Saved<T> saved{apart_in<const T>(&launch.inputs[Self::kQueries]), heads_of<const T>(launch.inputs[Self::kY]),
                         heads_of<const T>(launch.inputs[Self::kDy]), launch.in<float>(Self::kLogSumExp)};
    parallel_chunks(apart_setting(op, launch), launch, [&](Head& head) {
      attend_backward(head, saved, Into::kAdd, apart_in<T>(&launch.outputs[Self::kDqueries]));
    });
  });
}

}  // namespace lockstep::cpu
