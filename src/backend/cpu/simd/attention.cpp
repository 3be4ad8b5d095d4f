// Attention in tiles with a running softmax (Dao et al. 2022). A thread takes one head of one sample at a time.
// Scores are held as [key, query], so each query has a lane of its own and the softmax never sums across lanes.

#include <omp.h>

#include "backend/cpu/simd/dropout_mask.h"
#include "backend/cpu/simd/loops.h"
#include "backend/cpu/simd/tile_product.h"

namespace lockstep::cpu {

using ops::SelfAttention, ops::SelfAttentionGrad;

namespace {

constexpr int64_t kTile = AttentionScratch::kTile;
using PerQuery = std::array<float, kTile>;

/// One head's [length, depth] part of a tensor.
template <class T>
struct HeadSlice {
  T* data;
  int64_t stride;

  T* operator[](int64_t token) const { return data + token * stride; }
};

/// One head of one sample, and the scratch memory of the thread that works on it.
class Head {
 public:
  Head(const ops::AttentionOptions& options, const Shape& qkv, int64_t task, const int64_t* positions, float* scratch)
      : length(qkv[1]),
        depth(qkv.back() / 3 / options.heads),
        padded(qkv, options.heads),
        scale(1 / __builtin_sqrtf(static_cast<float>(depth))),
        options_(options),
        sample_(task / options.heads),
        head_(task % options.heads),
        position_(options.dropout > 0 ? positions[sample_] : 0),
        scratch_(scratch) {}

  /// Part 0 of a tensor [N, T, heads * depth], or one of the three parts of qkv.
  template <class T>
  HeadSlice<T> slice(T* tensor, int64_t parts, int64_t part = 0) const {
    const int64_t width = options_.heads * depth;
    return {tensor + (sample_ * length * parts + part) * width + head_ * depth, parts * width};
  }

  Tile take(int64_t rows, int64_t columns) {
    scratch_ += rows * columns;
    return {scratch_ - rows * columns, columns};
  }

  static void clear(Tile tile, int64_t rows) { __builtin_memset(tile.data, 0, rows * tile.stride * sizeof(float)); }

  /// Copies `rows` tokens from `first` on, times `factor`, with zeros for all padding.
  template <class T>
  void gather(Tile tile, int64_t rows, HeadSlice<T> source, int64_t first, float factor = 1) const {
    if (depth < padded.depth || first + rows > length) clear(tile, rows);
    for (int64_t row = 0; row < min(rows, length - first); ++row) {
      for_each_pack(0, depth, [&](auto pack) { pack.store(tile[row], pack.load(source[first + row]) * factor); });
    }
  }

  template <class T>
  void scatter(HeadSlice<T> destination, int64_t first, Tile tile, int64_t rows, float factor = 1) const {
    for (int64_t row = 0; row < min(rows, length - first); ++row) {
      for_each_pack(0, depth, [&](auto pack) { pack.store(destination[first + row], pack.load(tile[row]) * factor); });
    }
  }

  /// One past the last key that the tile of queries sees.
  int64_t key_end(int64_t first_query) const { return options_.causal ? min(first_query + kTile, length) : length; }

  /// The keys of the tile at `first_key` that are worth computing.
  int64_t key_count(int64_t first_key) const { return min(kTile, round_up(length - first_key, kProductRows)); }

  /// scores [key, query] = keys * scaled queries, and -infinity where the query may not see the key.
  void score(Tile scores, Tile keys, int64_t first_key, Tile queries_by_column, int64_t first_query) const {
    const int64_t count = key_count(first_key);
    multiply(Into::kReplace, scores, plain(keys.from_row(first_key)), queries_by_column, {count, kTile, depth});
    for (int64_t row = 0; row < count; ++row) {
      const int64_t key = first_key + row;
      const int64_t hidden = key >= length ? kTile : (options_.causal ? key - first_query : 0);
      for (int64_t query = 0; query < hidden; query += kLanes) {
        const auto is_hidden = lane_numbers() < static_cast<float>(hidden - query);
        store(scores[row] + query, is_hidden ? broadcast(-__builtin_inff()) : load(scores[row] + query));
      }
    }
  }

  /// Calls body(query, factors) for the packs of a key's row of scores. Without dropout the factors are 1.
  template <class Body>
  KERNEL_FN void for_each_dropout_pack(int64_t key, int64_t first_query, Body body) const {
    if (options_.dropout == 0) {
      for (int64_t query = 0; query < kTile; query += kLanes) body(query, broadcast(1));
      return;
    }
    const int64_t first = (head_ * length + key) * padded.length + first_query;
    const DropoutMask<kTile> mask(options_.random, options_.dropout, position_, first);
    for (int64_t query = 0; query < kTile; query += kLanes) body(query, mask.factors(query));
  }

  const int64_t length;
  const int64_t depth;
  const AttentionScratch padded;
  const float scale;

 private:
  const ops::AttentionOptions& options_;
  int64_t sample_;
  int64_t head_;
  int64_t position_;
  float* scratch_;
};

void transpose(Tile to, Tile from, int64_t from_rows) {
  for (int64_t row = 0; row < from_rows; ++row) {
    for (int64_t column = 0; column < from.stride; ++column) to[column][row] = from[row][column];
  }
}

/// Raises each query's peak to cover a new tile of scores, and rescales what has been summed under the old peak.
void raise_peaks(PerQuery& peaks, PerQuery& totals, Tile outputs_by_column, int64_t depth, Tile scores, int64_t keys) {
  for (int64_t query = 0; query < kTile; query += kLanes) {
    const Vec old_peak = load(&peaks[query]);
    Vec peak = old_peak;
    for (int64_t key = 0; key < keys; ++key) peak = max(peak, load(scores[key] + query));
    const Vec shrink = Math::exp(old_peak - peak);
    store(&peaks[query], peak);
    store(&totals[query], load(&totals[query]) * shrink);
    for (int64_t d = 0; d < depth; ++d) {
      store(outputs_by_column[d] + query, load(outputs_by_column[d] + query) * shrink);
    }
  }
}

template <class T>
void attend(Head head, const T* qkv, T* y, float* log_sum_exp) {
  const int64_t depth = head.padded.depth;
  const Tile keys = head.take(head.padded.length, depth);
  const Tile values = head.take(head.padded.length, depth);
  const Tile rows = head.take(kTile, depth);
  const Tile queries_by_column = head.take(depth, kTile);
  const Tile outputs_by_column = head.take(depth, kTile);
  const Tile weights = head.take(kTile, kTile);
  head.gather(keys, head.padded.length, head.slice(qkv, 3, 1), 0);
  head.gather(values, head.padded.length, head.slice(qkv, 3, 2), 0);

  for (int64_t first_query = 0; first_query < head.length; first_query += kTile) {
    head.gather(rows, kTile, head.slice(qkv, 3, 0), first_query, head.scale);
    transpose(queries_by_column, rows, kTile);
    Head::clear(outputs_by_column, depth);
    PerQuery totals{};
    PerQuery peaks{};
    for (float& peak : peaks) peak = -__builtin_inff();  // Every query sees key 0, so the first tile makes it finite.

    for (int64_t first_key = 0; first_key < head.key_end(first_query); first_key += kTile) {
      const int64_t key_count = head.key_count(first_key);
      head.score(weights, keys, first_key, queries_by_column, first_query);
      raise_peaks(peaks, totals, outputs_by_column, depth, weights, key_count);
      for (int64_t key = 0; key < key_count; ++key) {
        head.for_each_dropout_pack(first_key + key, first_query, [&](int64_t query, Vec kept) {
          const Vec weight = Math::exp(load(weights[key] + query) - load(&peaks[query]));
          store(&totals[query], load(&totals[query]) + weight);
          store(weights[key] + query, weight * kept);
        });
      }
      multiply(Into::kAdd, outputs_by_column, transposed(values.from_row(first_key)), weights,
               {depth, kTile, key_count});
    }

    transpose(rows, outputs_by_column, depth);
    for (int64_t query = 0; query < min(kTile, head.length - first_query); ++query) {
      head.scatter(head.slice(y, 1), first_query + query, rows.from_row(query), 1, 1 / totals[query]);
      log_sum_exp[first_query + query] = peaks[query] + __builtin_logf(totals[query]);
    }
  }
}

template <class T>
void attend_backward(Head head, const T* dy, const T* qkv, const T* y, const float* log_sum_exp, T* dqkv) {
  const int64_t length = head.padded.length;
  const int64_t depth = head.padded.depth;
  const Tile keys = head.take(length, depth);
  const Tile values = head.take(length, depth);
  const Tile dkeys = head.take(length, depth);
  const Tile dvalues = head.take(length, depth);
  const Tile queries = head.take(kTile, depth);
  const Tile doutputs = head.take(kTile, depth);
  const Tile dqueries = head.take(kTile, depth);
  const Tile queries_by_column = head.take(depth, kTile);
  const Tile doutputs_by_column = head.take(depth, kTile);
  const Tile weights = head.take(kTile, kTile);
  const Tile dscores = head.take(kTile, kTile);
  head.gather(keys, length, head.slice(qkv, 3, 1), 0);
  head.gather(values, length, head.slice(qkv, 3, 2), 0);
  Head::clear(dkeys, length);
  Head::clear(dvalues, length);

  for (int64_t first_query = 0; first_query < head.length; first_query += kTile) {
    head.gather(queries, kTile, head.slice(qkv, 3, 0), first_query, head.scale);
    head.gather(doutputs, kTile, head.slice(dy, 1), first_query);
    transpose(queries_by_column, queries, kTile);
    transpose(doutputs_by_column, doutputs, kTile);
    Head::clear(dqueries, kTile);

    // dy . y is the mean of the weights' gradients under the weights, which the softmax's gradient subtracts.
    PerQuery mean_dweights{};
    PerQuery normalizers{};
    for (int64_t query = 0; query < min(kTile, head.length - first_query); ++query) {
      const T* output = head.slice(y, 1)[first_query + query];
      mean_dweights[query] =
          sum_packs(head.depth, [&](auto pack) { return pack.load(doutputs[query]) * pack.load(output); });
      normalizers[query] = log_sum_exp[first_query + query];
    }

    for (int64_t first_key = 0; first_key < head.key_end(first_query); first_key += kTile) {
      const int64_t key_count = head.key_count(first_key);
      head.score(weights, keys, first_key, queries_by_column, first_query);
      multiply(Into::kReplace, dscores, plain(values.from_row(first_key)), doutputs_by_column,
               {key_count, kTile, head.depth});
      for (int64_t key = 0; key < key_count; ++key) {
        head.for_each_dropout_pack(first_key + key, first_query, [&](int64_t query, Vec kept) {
          const Vec weight = Math::exp(load(weights[key] + query) - load(&normalizers[query]));
          store(dscores[key] + query, weight * (load(dscores[key] + query) * kept - load(&mean_dweights[query])));
          store(weights[key] + query, weight * kept);
        });
      }
      multiply(Into::kAdd, dvalues.from_row(first_key), plain(weights), doutputs, {key_count, depth, kTile});
      multiply(Into::kAdd, dkeys.from_row(first_key), plain(dscores), queries, {key_count, depth, kTile});
      multiply(Into::kAdd, dqueries, transposed(dscores), keys.from_row(first_key), {kTile, depth, key_count});
    }
    head.scatter(head.slice(dqkv, 3, 0), first_query, dqueries, kTile, head.scale);
  }
  head.scatter(head.slice(dqkv, 3, 1), 0, dkeys, length);
  head.scatter(head.slice(dqkv, 3, 2), 0, dvalues, length);
}

/// Calls body(head, offset of its log-sum-exp values) on all threads.
template <class Attention, class Body>
void parallel_heads(const Attention& op, const Launch& launch, Body body) {
  const Shape& qkv = launch.inputs[Attention::kQkv].shape();
  const int64_t floats_per_thread = AttentionScratch(qkv, op.options.heads).floats();
  parallel_blocks(qkv[0] * op.options.heads, 1, [&](int64_t task, int64_t /*end*/) {
    float* scratch = reinterpret_cast<float*>(launch.workspace) + omp_get_thread_num() * floats_per_thread;
    body(Head(op.options, qkv, task, launch.in<int64_t>(Attention::kPositions), scratch), task * qkv[1]);
  });
}

}  // namespace

template <>
void run<kIsa>(const SelfAttention& op, const Launch& launch) {
  using Self = SelfAttention;
  with_element_type(launch.inputs[Self::kQkv], [&]<class T>(T) {
    parallel_heads(op, launch, [&](const Head& head, int64_t offset) {
      attend(head, launch.in<T>(Self::kQkv), launch.out<T>(Self::kY), launch.out<float>(Self::kLogSumExp) + offset);
    });
  });
}

template <>
void run<kIsa>(const SelfAttentionGrad& op, const Launch& launch) {
  using Self = SelfAttentionGrad;
  with_element_type(launch.inputs[Self::kQkv], [&]<class T>(T) {
    parallel_heads(op, launch, [&](const Head& head, int64_t offset) {
      attend_backward(head, launch.in<T>(Self::kDy), launch.in<T>(Self::kQkv), launch.in<T>(Self::kY),
                      launch.in<float>(Self::kLogSumExp) + offset, launch.out<T>(Self::kDqkv));
    });
  });
}

}  // namespace lockstep::cpu
