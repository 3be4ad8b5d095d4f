// Attention where cuDNN has none, tile by tile as in FlashAttention-2 (Dao 2023), so that memory is linear in length.
// Each round is a launch, which goes on from what the one before has stored.

#include "backend/cuda/kernels/attention_head.cuh"

namespace lockstep::cuda {

using ops::Attention, ops::AttentionGrad;

namespace {

constexpr float kSawNothing = formulas::AttentionGeometry::kSawNothing;

/// The log-sum-exp goes to `next_log_sum_exp`, since the blocks that share a query all read the earlier round's.
template <class T>
__global__ void __launch_bounds__(kThreads, 1)
    attend(AttentionSetting setting, Qkv<const T> in, Heads<T> y, const float* log_sum_exp, float* next_log_sum_exp) {
  __shared__ TilePair tiles;
  const Head head(setting, setting.queries);
  if (head.own.count <= 0) return;
  const Positions queries = head.positions(head.own, piece_row());
  const View<T> outputs = head.of(y, head.own).from_column(head.first_column);

  Floats<kPiece> peaks;
  Floats<kPiece> sums;  // The sums of exp(score - peak), over this thread's keys.
  unrolled<kPiece>([&](int i) {
    peaks[i] = setting.round > 0 ? head.of_query(log_sum_exp, queries[i]) : kSawNothing;
    sums[i] = peaks[i] != kSawNothing && piece_column() == 0 ? 1 : 0;
  });
  Piece mixed = setting.round > 0 ? outputs.load_piece() : Piece{};

  head.for_each_tile(-setting.before(), setting.after(), setting.keys, [&](Slots tile) {
    if (head.hides_all(head.own, tile)) return;
    Piece weights = tiles.dot_rows(head.of(in.queries, head.own), head.of(in.keys, tile));
    const Positions keys = head.positions(tile, piece_column());
    const Piece kept = head.dropout_factors(head.own.first + piece_row(), tile.first + piece_column());
    unrolled<kPiece>([&](int i) {
      float peak = peaks[i];
      unrolled<kPiece>([&](int j) {
        weights[i][j] = head.sees(queries[i], keys[j]) ? weights[i][j] * setting.scale : -INFINITY;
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
    tiles.add_weighted_rows(weights, head.of(in.values, tile).from_column(head.first_column), mixed);
  });

  const bool falls_back = setting.avoids_self && setting.round + 1 == setting.rounds;
  const Piece own_values =
      falls_back ? head.of(in.values, head.own).from_column(head.first_column).load_piece() : Piece{};
  unrolled<kPiece>([&](int i) {
    const float sum = across_warp(sums[i], Plus{}, 1, kSide);
    unrolled<kPiece>([&](int j) { mixed[i][j] = sum == 0 ? own_values[i][j] : mixed[i][j] / sum; });
    if (head.first_column + piece_column() == 0 && queries[i] >= 0) {
      next_log_sum_exp[head.index * setting.queries + queries[i]] = sum == 0 ? kSawNothing : peaks[i] + logf(sum);
    }
  });
  outputs.store_piece(mixed);
}

/// dy . y for each query, [N, heads, T]: the mean of its weights' gradients, which the softmax takes off each.
template <class T>
__global__ void __launch_bounds__(kThreads, 1)
    mean_gradients(formulas::AttentionGeometry geometry, const T* dy, const T* y, float* means) {
  const int64_t row = warp_in_grid();  // Over [N, T, heads].
  const int64_t token = row / geometry.heads;
  if (token >= geometry.samples * geometry.queries) return;
  float sum = 0;
  for (int64_t at = row * geometry.depth + lane(); at < (row + 1) * geometry.depth; at += kWarp) {
    sum += to_float(dy[at]) * to_float(y[at]);
  }
  sum = across_warp(sum);
  const int64_t head = token / geometry.queries * geometry.heads + row % geometry.heads;
  if (lane() == 0) means[head * geometry.queries + token % geometry.queries] = sum;
}

/// What the backward pass reads.
template <class T>
struct Saved {
  /// Turns a score into its weight after dropout, and that weight's gradient into the score's.
  __device__ void differentiate(const Head& head, float scale, int query, int key, float kept, float& score,
                                float& gradient) const {
    const bool counts = head.sees(query, key);
    const float weight = counts ? __expf(score * scale - head.of_query(log_sum_exp, query)) : 0;
    gradient = counts ? weight * (gradient * kept - head.of_query(means, query)) * scale : 0;
    score = weight * kept;
  }

  Qkv<const T> in;
  Heads<const T> dy;
  const float* log_sum_exp;
  const float* means;
};

template <class T>
__global__ void __launch_bounds__(kThreads, 1) query_gradients(AttentionSetting setting, Saved<T> saved, Heads<T> out) {
  __shared__ TilePair tiles;
  const Head head(setting, setting.queries);
  if (head.own.count <= 0) return;
  const Positions queries = head.positions(head.own, piece_row());
  const View<T> results = head.of(out, head.own).from_column(head.first_column);
  Piece dqueries = setting.round > 0 ? results.load_piece() : Piece{};

  head.for_each_tile(-setting.before(), setting.after(), setting.keys, [&](Slots tile) {
    if (head.hides_all(head.own, tile)) return;
    Piece scores = tiles.dot_rows(head.of(saved.in.queries, head.own), head.of(saved.in.keys, tile));
    Piece gradients = tiles.dot_rows(head.of(saved.dy, head.own), head.of(saved.in.values, tile));
    const Positions keys = head.positions(tile, piece_column());
    const Piece kept = head.dropout_factors(head.own.first + piece_row(), tile.first + piece_column());
    for_each_of_piece([&](int i, int j) {
      saved.differentiate(head, setting.scale, queries[i], keys[j], kept[i][j], scores[i][j], gradients[i][j]);
    });
    tiles.add_weighted_rows(gradients, head.of(saved.in.keys, tile).from_column(head.first_column), dqueries);
  });
  results.store_piece(dqueries);
}

/// Here the tiles are transposed: a row is a key.
template <class T>
__global__ void __launch_bounds__(kThreads, 1)
    key_and_value_gradients(AttentionSetting setting, Saved<T> saved, Heads<T> key_out, Heads<T> value_out) {
  __shared__ TilePair tiles;
  const Head head(setting, setting.keys);
  if (head.own.count <= 0) return;
  const Positions keys = head.positions(head.own, piece_row());
  const auto own_part = [&](auto tensor) { return head.of(tensor, head.own).from_column(head.first_column); };
  Piece dkeys = setting.round > 0 ? own_part(key_out).load_piece() : Piece{};
  Piece dvalues = setting.round > 0 ? own_part(value_out).load_piece() : Piece{};
  if (setting.round == 0 && setting.avoids_self) {
    const Piece own_dy = own_part(saved.dy).load_piece();
    for_each_of_piece([&](int i, int j) {
      if (head.of_query(saved.log_sum_exp, keys[i]) == kSawNothing) dvalues[i][j] = own_dy[i][j];
    });
  }

  head.for_each_tile(-setting.after(), setting.before(), setting.queries, [&](Slots tile) {
    if (head.hides_all(tile, head.own)) return;
    Piece scores = tiles.dot_rows(head.of(saved.in.keys, head.own), head.of(saved.in.queries, tile));
    Piece gradients = tiles.dot_rows(head.of(saved.in.values, head.own), head.of(saved.dy, tile));
    const Positions queries = head.positions(tile, piece_column());
    const Piece kept = head.dropout_factors(tile.first + piece_column(), head.own.first + piece_row());
    for_each_of_piece([&](int i, int j) {
      saved.differentiate(head, setting.scale, queries[j], keys[i], kept[j][i], scores[i][j], gradients[i][j]);
    });
    tiles.add_weighted_rows(scores, head.of(saved.dy, tile).from_column(head.first_column), dvalues);
    tiles.add_weighted_rows(gradients, head.of(saved.in.queries, tile).from_column(head.first_column), dkeys);
  });
  own_part(key_out).store_piece(dkeys);
  own_part(value_out).store_piece(dvalues);
}

/// Adds up, for each head of the keys or values, the gradients that the query heads of its group have left.
template <class T>
KERNEL sum_groups(formulas::AttentionGeometry geometry, const T* of_query_heads, Heads<T> sums) {
  const int64_t width = geometry.kv_heads * geometry.depth;
  const Stride share = packs_of_thread<1>(geometry.samples * geometry.keys * width);
  for (int64_t at = share.first; at < share.end; at += share.stride) {
    const T* first = of_query_heads + at / geometry.depth * sums.group * geometry.depth + at % geometry.depth;
    float sum = 0;
    for (int member = 0; member < sums.group; ++member) sum += to_float(first[member * geometry.depth]);
    store<1>(sums.data + at / width * sums.stride + at % width, [&](int /*i*/) { return sum; });
  }
}

AttentionSetting attention_setting(const ops::AttentionOptions& options, const Launch& launch) {
  return {geometry_of(options, launch),
          launch.in<std::int32_t>(Attention::kLengths),
          launch.in<std::int32_t>(Attention::kOrder),
          launch.in<float>(Attention::kEdges),
          DropoutRule(options.dropout),
          options.random,
          launch.in<int64_t>(Attention::kPositions)};
}

}  // namespace

// The rounds write the log-sum-exp to the output and the workspace in turn, so that the last writes the output.
template <>
void enqueue(const Attention& op, const Launch& launch, cudaStream_t stream) {
  AttentionSetting setting = attention_setting(op.options, launch);
  const std::array sums{launch.out<float>(Attention::kLogSumExp), launch.scratch<float>()};
  with_element_type(launch.inputs[Attention::kQueries], [&]<class T>(T) {
    for (; setting.round != setting.rounds; ++setting.round) {
      const int64_t left = setting.rounds - setting.round;
      start(attend<T>, setting.grid(setting.queries), stream, setting, qkv_in<const T>(launch.inputs, setting),
            heads_of<T>(launch.outputs[Attention::kY]), setting.round > 0 ? sums[left % 2] : nullptr,
            sums[(left - 1) % 2]);
    }
  });
}

template <>
void enqueue(const AttentionGrad& op, const Launch& launch, cudaStream_t stream) {
  using Self = AttentionGrad;
  AttentionSetting setting = attention_setting(op.options, launch);
  const int64_t rows = launch.inputs[Self::kLogSumExp].elements();
  auto* means = launch.scratch<float>();
  with_element_type(launch.inputs[Self::kQueries], [&]<class T>(T) {
    const Saved<T> saved{qkv_in<const T>(launch.inputs, setting), heads_of<const T>(launch.inputs[Self::kDy]),
                         launch.in<float>(Self::kLogSumExp), means};
    const Qkv<T> gradients = qkv_in<T>(launch.outputs, setting);
    const Qkv<T> written = ungrouped(gradients, setting, reinterpret_cast<T*>(means + rows));
    start(mean_gradients<T>, grid_for_warps(rows), stream, setting, saved.dy.data, launch.in<T>(Self::kY), means);
    for (; setting.round != setting.rounds; ++setting.round) {
      start(query_gradients<T>, setting.grid(setting.queries), stream, setting, saved, written.queries);
      start(key_and_value_gradients<T>, setting.grid(setting.keys), stream, setting, saved, written.keys,
            written.values);
    }
    if (setting.group() == 1) return;
    const Grid grid = grid_for_packs(setting.ungrouped_elements());
    start(sum_groups<T>, grid, stream, setting, written.keys.data, gradients.keys);
    start(sum_groups<T>, grid, stream, setting, written.values.data, gradients.values);
  });
}

}  // namespace lockstep::cuda
