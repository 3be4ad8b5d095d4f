// Attention in tiles with a running softmax (Dao et al. 2022). A thread takes one chunk of one head at a time.

#include <omp.h>

#include "backend/cpu/simd/attention_head.h"

namespace lockstep::cpu {

using ops::Attention, ops::AttentionGrad;

namespace {

constexpr float kSawNothing = formulas::AttentionGeometry::kSawNothing;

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
  const Positions& queries = head.queries;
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

    for (int64_t first_key = head.key_begin; first_key < head.key_end; first_key += kTile) {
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
      const Positions one{queries.positions + query, 1, 1};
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
        head.scatter(Into::kAdd, gradients.values, {head.queries.positions + query, 1, 1}, doutputs.from_row(query));
      }
    }

    for (int64_t first_key = head.key_begin; first_key < head.key_end; first_key += kTile) {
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
void parallel_chunks(const AttentionSetting& setting, float* scratch, Body body) {
  const formulas::AttentionGeometry& geometry = setting.geometry;
  const int64_t floats_per_thread = AttentionScratch(geometry).floats();
  const int64_t stride = 2 + geometry.after();
  for (int64_t round = 0; round < geometry.rounds; ++round) {
    for (int64_t first = 0; first <= stride && first < geometry.chunks(); ++first) {
      const int64_t count = first == 0 ? 1 : ceil_div(geometry.chunks() - first, stride);
      parallel_blocks(geometry.samples * geometry.heads * count, 1, [&](int64_t task, int64_t /*end*/) {
        Head head(setting, task / count, round, first + task % count * stride,
                  scratch + omp_get_thread_num() * floats_per_thread);
        body(head);
      });
    }
  }
}

AttentionSetting attention_setting(const ops::AttentionOptions& options, const Launch& launch) {
  return {.geometry = geometry_of(options, launch),
          .lengths = launch.in<std::int32_t>(Attention::kLengths),
          .order = launch.in<std::int32_t>(Attention::kOrder),
          .edges = launch.in<float>(Attention::kEdges),
          .dropout = options.dropout,
          .random = options.random,
          .sample_positions = launch.in<int64_t>(Attention::kPositions)};
}

/// Whether one task writes each element of the gradients, exactly once. If not, the tasks add to zeros.
bool writes_gradients_once(const AttentionSetting& setting) {
  return setting.geometry.before() == 0 && !setting.geometry.avoids_self && setting.lengths == nullptr;
}

/// Adds up, for each head of the keys or values, the gradients that the query heads of its group have left.
template <class T>
void sum_groups(const formulas::AttentionGeometry& geometry, Heads<T> of_query_heads, Heads<T> sums) {
  parallel_rows(geometry.samples * geometry.keys, of_query_heads.stride, [=](int64_t token) {
    for (int64_t head = 0; head < geometry.kv_heads; ++head) {
      const T* first = of_query_heads.data + token * of_query_heads.stride + head * sums.group * geometry.depth;
      for_each_pack(0, geometry.depth, [&](auto pack) {
        Vec sum{};
        for (int member = 0; member < sums.group; ++member) sum += pack.load(first + member * geometry.depth);
        pack.store(sums.data + token * sums.stride + head * geometry.depth, sum);
      });
    }
  });
}

}  // namespace

template <>
void run<kIsa>(const Attention& op, const Launch& launch) {
  const AttentionSetting setting = attention_setting(op.options, launch);
  with_element_type(launch.inputs[Attention::kQueries], [&]<class T>(T) {
    const Qkv<const T> in = qkv_in<const T>(launch.inputs, setting.geometry);
    parallel_chunks(setting, launch.scratch<float>(), [&](Head& head) {
      attend(head, in, heads_of<T>(launch.outputs[Attention::kY]), launch.out<float>(Attention::kLogSumExp));
    });
  });
}

template <>
void run<kIsa>(const AttentionGrad& op, const Launch& launch) {
  using Self = AttentionGrad;
  const AttentionSetting setting = attention_setting(op.options, launch);
  const formulas::AttentionGeometry& geometry = setting.geometry;
  const Into into = writes_gradients_once(setting) ? Into::kReplace : Into::kAdd;
  with_element_type(launch.inputs[Self::kQueries], [&]<class T>(T) {
    const Saved<T> saved{qkv_in<const T>(launch.inputs, geometry), heads_of<const T>(launch.inputs[Self::kY]),
                         heads_of<const T>(launch.inputs[Self::kDy]), launch.in<float>(Self::kLogSumExp)};
    const Qkv<T> gradients = qkv_in<T>(launch.outputs, geometry);
    const Qkv<T> written = ungrouped(gradients, geometry, launch.scratch<T>());
    if (into == Into::kAdd) {
      for (const Tensor& output : launch.outputs) {
        if (output.data != nullptr) parallel_zero(static_cast<T*>(output.data), output.elements());
      }
      parallel_zero(launch.scratch<T>(), 2 * geometry.ungrouped_elements());
    }
    std::byte* of_threads = launch.workspace + AttentionScratch::ungrouped_bytes(geometry, sizeof(T));
    parallel_chunks(setting, reinterpret_cast<float*>(of_threads),
                    [&](Head& head) { attend_backward(head, saved, into, written); });
    if (geometry.group() == 1) return;
    sum_groups(geometry, written.keys, gradients.keys);
    sum_groups(geometry, written.values, gradients.values);
  });
}

}  // namespace lockstep::cpu
