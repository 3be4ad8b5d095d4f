// Attention where cuDNN has none, tile by tile as in FlashAttention-2 (Dao 2023), so that memory is linear in length.
// A block owns 64 tokens and 64 of the depth of one head's result, and is its only writer.

#include <cfloat>

#include "backend/cuda/kernels/dropout.cuh"
#include "backend/cuda/kernels/tiles.cuh"

namespace lockstep::cuda {

using ops::SelfAttention, ops::SelfAttentionGrad;

namespace {

enum Part : std::uint8_t { kQueries, kKeys, kValues };

struct Attention {
  Attention(const ops::AttentionOptions& options, const Shape& qkv, const int64_t* sample_positions)
      : samples(qkv[0]),
        length(static_cast<int>(qkv[1])),
        heads(options.heads),
        depth(static_cast<int>(qkv.back() / 3 / heads)),
        scale(1 / std::sqrt(static_cast<float>(depth))),
        causal(options.causal),
        dropout(options.dropout),
        random(options.random),
        positions(sample_positions) {}

  Grid grid() const { return {samples * heads * ceil_div(length, kTile), ceil_div(depth, kTile)}; }

  int64_t samples;
  int length;
  int heads;
  int depth;
  float scale;
  bool causal;
  DropoutRule dropout;
  RandomStream random;
  const int64_t* positions;
};

/// One block's head, and its place in it.
struct Head : Attention {
  explicit __device__ Head(const Attention& attention)
      : Attention(attention),
        index(blockIdx.x / ceil_div(length, kTile)),
        first_token(static_cast<int>(blockIdx.x % ceil_div(length, kTile)) * kTile),
        first_column(static_cast<int>(blockIdx.y) * kTile) {}

  /// [T, D] out of a tensor shaped like y.
  template <class T>
  __device__ View<T> of(T* y) const {
    return {y + (index / heads * length * heads + index % heads) * depth, int64_t{heads} * depth, length, depth};
  }

  /// [T, D] out of a tensor shaped like qkv.
  template <class T>
  __device__ View<T> of(T* qkv, Part part) const {
    return {qkv + ((index / heads * length * 3 + part) * heads + index % heads) * depth, int64_t{3} * heads * depth,
            length, depth};
  }

  /// From a tensor [N, heads, T].
  __device__ float of_query(const float* values, int query) const {
    return query < length ? values[index * length + query] : 0;
  }

  __device__ bool sees(int query, int key) const { return key < length && (!causal || key <= query); }
  __device__ int end_of_visible_keys() const { return causal ? first_token + 1 : length; }

  /// For the four queries and four keys from these on, which are multiples of four.
  __device__ Piece dropout_factors(int query, int key) const {
    Piece factors;
    for_each_of_piece([&](int i, int j) { factors[i][j] = 1; });
    if (!dropout.drops_any()) return factors;
    const int64_t piece = ((index % heads) * length + query) * length + key;
    unrolled<2>([&](int half) {
      const RandomBits bits = random.draw(positions[index / heads], 2 * piece + half);
      unrolled<DropoutRule::kPerDraw>(
          [&](int e) { factors[2 * half + e / kPiece][e % kPiece] = dropout.factor(bits, e); });
    });
    return factors;
  }

  int64_t index;  ///< Over [N, heads].
  int first_token;
  int first_column;
};

template <class T>
__global__ void __launch_bounds__(kThreads, 1) attend(Attention attention, const T* qkv, T* y, float* log_sum_exp) {
  __shared__ TilePair tiles;
  const Head head(attention);
  const int query = head.first_token + piece_row();
  Floats<kPiece> peaks{-FLT_MAX, -FLT_MAX, -FLT_MAX, -FLT_MAX};
  Floats<kPiece> sums{};  // Of exp(score - peak), over this thread's keys.
  Piece mixed{};

  for (int first_key = 0; first_key < head.end_of_visible_keys(); first_key += kTile) {
    const int key = first_key + piece_column();
    Piece weights =
        tiles.dot_rows(head.of(qkv, kQueries).from(head.first_token, 0), head.of(qkv, kKeys).from(first_key, 0));
    const Piece kept = head.dropout_factors(query, key);
    unrolled<kPiece>([&](int i) {
      float peak = peaks[i];
      unrolled<kPiece>([&](int j) {
        weights[i][j] = head.sees(query + i, key + j) ? weights[i][j] * head.scale : -INFINITY;
        peak = fmaxf(peak, weights[i][j]);
      });
      peak = across_warp(peak, Larger{}, 1, kSide);
      const float shrink = __expf(peaks[i] - peak);
      peaks[i] = peak;
      sums[i] *= shrink;
      unrolled<kPiece>([&](int j) {
        const float weight = __expf(weights[i][j] - peak);
        sums[i] += weight;
        weights[i][j] = weight * kept[i][j];
        mixed[i][j] *= shrink;
      });
    });
    tiles.add_weighted_rows(weights, head.of(qkv, kValues).from(first_key, head.first_column), mixed);
  }

  unrolled<kPiece>([&](int i) {
    const float sum = across_warp(sums[i], Plus{}, 1, kSide);
    unrolled<kPiece>([&](int j) { mixed[i][j] /= sum; });
    if (head.first_column + piece_column() == 0 && query + i < head.length) {
      log_sum_exp[head.index * head.length + query + i] = peaks[i] + logf(sum);
    }
  });
  head.of(y).from(head.first_token, head.first_column).store_piece(mixed);
}

/// dy . y for each query, [N, heads, T]: the mean of its weights' gradients, which the softmax takes off each.
template <class T>
__global__ void __launch_bounds__(kThreads, 1)
    mean_gradients(Attention attention, const T* dy, const T* y, float* means) {
  const int64_t row = warp_in_grid();  // Over [N, T, heads].
  const int64_t token = row / attention.heads;
  if (token >= attention.samples * attention.length) return;
  float sum = 0;
  for (int64_t at = row * attention.depth + lane(); at < (row + 1) * attention.depth; at += kWarp) {
    sum += to_float(dy[at]) * to_float(y[at]);
  }
  sum = across_warp(sum);
  const int64_t head = token / attention.length * attention.heads + row % attention.heads;
  if (lane() == 0) means[head * attention.length + token % attention.length] = sum;
}

/// What the backward pass reads.
template <class T>
struct Saved {
  /// Turns a score into its weight after dropout, and that weight's gradient into the score's.
  __device__ void differentiate(const Head& head, int query, int key, float kept, float& score, float& gradient) const {
    const bool counts = query < head.length && head.sees(query, key);
    const float weight = counts ? __expf(score * head.scale - head.of_query(log_sum_exp, query)) : 0;
    gradient = weight * (gradient * kept - head.of_query(means, query)) * head.scale;
    score = weight * kept;
  }

  const T* qkv;
  const T* dy;
  const float* log_sum_exp;
  const float* means;
};

template <class T>
__global__ void __launch_bounds__(kThreads, 1) query_gradients(Attention attention, Saved<T> saved, T* dqkv) {
  __shared__ TilePair tiles;
  const Head head(attention);
  const int query = head.first_token + piece_row();
  Piece dqueries{};
  for (int first_key = 0; first_key < head.end_of_visible_keys(); first_key += kTile) {
    const int key = first_key + piece_column();
    const View<const T> keys = head.of(saved.qkv, kKeys).from(first_key, 0);
    Piece scores = tiles.dot_rows(head.of(saved.qkv, kQueries).from(head.first_token, 0), keys);
    Piece gradients =
        tiles.dot_rows(head.of(saved.dy).from(head.first_token, 0), head.of(saved.qkv, kValues).from(first_key, 0));
    const Piece kept = head.dropout_factors(query, key);
    for_each_of_piece([&](int i, int j) {
      saved.differentiate(head, query + i, key + j, kept[i][j], scores[i][j], gradients[i][j]);
    });
    tiles.add_weighted_rows(gradients, keys.from(0, head.first_column), dqueries);
  }
  head.of(dqkv, kQueries).from(head.first_token, head.first_column).store_piece(dqueries);
}

/// Here the tiles are transposed: a row is a key.
template <class T>
__global__ void __launch_bounds__(kThreads, 1) key_and_value_gradients(Attention attention, Saved<T> saved, T* dqkv) {
  __shared__ TilePair tiles;
  const Head head(attention);
  const int key = head.first_token + piece_row();
  Piece dkeys{};
  Piece dvalues{};
  for (int first_query = head.causal ? head.first_token : 0; first_query < head.length; first_query += kTile) {
    const int query = first_query + piece_column();
    const View<const T> queries = head.of(saved.qkv, kQueries).from(first_query, 0);
    const View<const T> dy = head.of(saved.dy).from(first_query, 0);
    Piece scores = tiles.dot_rows(head.of(saved.qkv, kKeys).from(head.first_token, 0), queries);
    Piece gradients = tiles.dot_rows(head.of(saved.qkv, kValues).from(head.first_token, 0), dy);
    const Piece kept = head.dropout_factors(query, key);
    for_each_of_piece([&](int i, int j) {
      saved.differentiate(head, query + j, key + i, kept[j][i], scores[i][j], gradients[i][j]);
    });
    tiles.add_weighted_rows(scores, dy.from(0, head.first_column), dvalues);
    tiles.add_weighted_rows(gradients, queries.from(0, head.first_column), dkeys);
  }
  head.of(dqkv, kKeys).from(head.first_token, head.first_column).store_piece(dkeys);
  head.of(dqkv, kValues).from(head.first_token, head.first_column).store_piece(dvalues);
}

}  // namespace

template <>
void enqueue(const SelfAttention& op, const Launch& launch, cudaStream_t stream) {
  using Self = SelfAttention;
  const Attention attention(op.options, launch.inputs[Self::kQkv].shape(), launch.in<int64_t>(Self::kPositions));
  with_element_type(launch.inputs[Self::kQkv], [&]<class T>(T) {
    start(attend<T>, attention.grid(), stream, attention, launch.in<T>(Self::kQkv), launch.out<T>(Self::kY),
          launch.out<float>(Self::kLogSumExp));
  });
}

template <>
void enqueue(const SelfAttentionGrad& op, const Launch& launch, cudaStream_t stream) {
  using Self = SelfAttentionGrad;
  const Attention attention(op.options, launch.inputs[Self::kQkv].shape(), launch.in<int64_t>(Self::kPositions));
  auto* means = launch.scratch<float>();
  with_element_type(launch.inputs[Self::kQkv], [&]<class T>(T) {
    const Saved<T> saved{launch.in<T>(Self::kQkv), launch.in<T>(Self::kDy), launch.in<float>(Self::kLogSumExp), means};
    start(mean_gradients<T>, grid_for_warps(launch.inputs[Self::kLogSumExp].elements()), stream, attention, saved.dy,
          launch.in<T>(Self::kY), means);
    start(query_gradients<T>, attention.grid(), stream, attention, saved, launch.out<T>(Self::kDqkv));
    start(key_and_value_gradients<T>, attention.grid(), stream, attention, saved, launch.out<T>(Self::kDqkv));
  });
}

}  // namespace lockstep::cuda
