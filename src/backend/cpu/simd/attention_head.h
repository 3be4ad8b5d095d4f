#pragma once

#include "backend/cpu/simd/dropout_mask.h"
#include "backend/cpu/simd/loops.h"
#include "backend/cpu/simd/tile_product.h"
#include "lockstep/device/attention_operands.h"
#include "lockstep/ops/attention.h"

/// What both passes of attention do with one chunk of one head: find its tokens, move them between tensors and tiles,
/// and score them. Scores are held as [key, query], so each query has a lane and the softmax never sums across lanes.
namespace lockstep::cpu {
inline namespace LOCKSTEP_ISA {

constexpr int64_t kTile = AttentionScratch::kTile;
using PerQuery = std::array<float, kTile>;

/// What all tasks of a launch share, apart from the queries, keys and values.
struct AttentionSetting {
  formulas::AttentionGeometry geometry;
  const std::int32_t* lengths = nullptr;
  const std::int32_t* order = nullptr;
  const float* edges = nullptr;
  float dropout = 0;
  RandomStream random;
  const int64_t* sample_positions = nullptr;
};

/// Some tokens' positions. They are floats, to be compared in vectors, and infinite from `count` to `padded`.
struct Positions {
  float* positions;
  int64_t count = 0;
  int64_t padded = 0;

  int64_t operator[](int64_t index) const { return static_cast<int64_t>(positions[index]); }

  void pad_to_multiple(int64_t multiple) {
    for (padded = count; padded % multiple != 0; ++padded) positions[padded] = __builtin_inff();
  }
};

/// One chunk of one head of one sample, and the scratch memory of the thread that works on it.
class Head {
 public:
  Head(const AttentionSetting& setting, int64_t index, int64_t round, int64_t chunk, float* scratch)
      : geometry(setting.geometry),
        index(index),
        round(round),
        depth(AttentionScratch(geometry).depth),
        scale(1 / __builtin_sqrtf(static_cast<float>(geometry.depth))),
        setting_(setting),
        chunk_(chunk),
        own_(geometry.slots(round, chunk, geometry.queries)),
        scratch_(scratch) {
    queries.positions = take(1, kTile).data;
    keys.positions = take(1, AttentionScratch(geometry).keys).data;
    const int64_t length = setting.lengths != nullptr ? setting.lengths[index / geometry.heads] : geometry.keys;
    for (int step = -geometry.before(); step <= geometry.after(); ++step) {
      const auto [first, count] = geometry.slots(round, chunk + step, geometry.keys);
      for (int64_t slot = first; slot < first + count; ++slot) {
        if (position_in(slot) < length) keys.positions[keys.count++] = static_cast<float>(position_in(slot));
      }
    }
    keys.pad_to_multiple(kProductRows);
  }

  /// Makes the next tile of the chunk's queries the current one. False if there is none.
  bool next_queries() {
    first_query_ += queries.count;
    queries.count = min(kTile, own_.count - first_query_);
    earliest_query_ = __builtin_inff();
    latest_query_ = 0;
    for (int64_t query = 0; query < queries.count; ++query) {
      queries.positions[query] = static_cast<float>(position_in(own_.first + first_query_ + query));
      earliest_query_ = min(earliest_query_, queries.positions[query]);
      latest_query_ = max(latest_query_, queries.positions[query]);
    }
    queries.pad_to_multiple(kLanes);

    key_end = keys.count;
    while (geometry.causal && key_end > 0 && keys.positions[key_end - 1] > latest_query_) --key_end;
    key_begin = 0;
    while (geometry.window > 0 && key_begin < key_end && keys.positions[key_begin] <= earliest_query_ - window())
      ++key_begin;
    key_begin -= key_begin % kProductRows;
    key_end = round_up(key_end, kProductRows);
    return queries.count > 0;
  }

  Tile take(int64_t rows, int64_t columns) {
    scratch_ += rows * columns;
    return {scratch_ - rows * columns, columns};
  }

  static void clear(Tile tile, int64_t rows) { __builtin_memset(tile.data, 0, rows * tile.stride * sizeof(float)); }

  template <class T>
  T* row_of(Heads<T> tensor, int64_t position) const {
    return tensor.data + (index / geometry.heads * tensor.tokens + position) * tensor.stride +
           index % geometry.heads / tensor.group * geometry.depth;
  }

  /// Copies the tokens' rows, times `factor`, with zeros for all padding.
  template <class T>
  void gather(Tile tile, Heads<T> source, const Positions& tokens, float factor = 1) const {
    const int64_t first_cleared = geometry.depth < depth ? 0 : tokens.count;
    clear(tile.from_row(first_cleared), tokens.padded - first_cleared);
    const T* first = row_of(source, 0);
    for (int64_t row = 0; row < tokens.count; ++row) {
      const T* from = first + tokens[row] * source.stride;
      for_each_pack(0, geometry.depth, [&](auto pack) { pack.store(tile[row], pack.load(from) * factor); });
    }
  }

  template <class T>
  void scatter(Into into, Heads<T> destination, const Positions& tokens, Tile tile, float factor = 1) const {
    T* first = row_of(destination, 0);
    for (int64_t row = 0; row < tokens.count; ++row) {
      T* to = first + tokens[row] * destination.stride;
      for_each_pack(0, geometry.depth, [&](auto pack) {
        pack.store(to, pack.load(tile[row]) * factor + (into == Into::kAdd ? pack.load(to) : Vec{}));
      });
    }
  }

  /// scores [key, query] = keys * scaled queries, and -infinity where the query may not see the key.
  void score(Tile scores, Tile all_keys, int64_t first_key, int64_t count, Tile queries_by_column) const {
    multiply(Into::kReplace, scores, plain(all_keys.from_row(first_key)), queries_by_column,
             {count, queries.padded, geometry.depth});
    for (int64_t row = 0; row < count; ++row) {
      const float key = keys.positions[first_key + row];
      const bool is_padding = first_key + row >= keys.count;
      if (!is_padding && setting_.edges != nullptr) hide_without_edge(scores[row], keys[first_key + row]);
      if (geometry.window > 0 && key <= latest_query_ - window()) hide_outside_window(scores[row], key);
      if (!is_padding && (key < earliest_query_ || !(geometry.causal || geometry.avoids_self))) continue;
      // A query is hidden if it lies below `from` or at `own`.
      const float from = is_padding || geometry.causal ? key : 0;
      const float own = is_padding || geometry.avoids_self ? key : -1;
      for (int64_t query = 0; query < queries.padded; query += kLanes) {
        const Vec positions = load(queries.positions + query);
        const Vec kept = positions < from ? broadcast(-__builtin_inff()) : load(scores[row] + query);
        store(scores[row] + query, positions == own ? broadcast(-__builtin_inff()) : kept);
      }
    }
  }

  /// Calls body(query, factors) for the packs of a key's row of scores. Without dropout the factors are 1.
  template <class Body>
  KERNEL_FN void for_each_dropout_pack(int64_t key, Body body) const {
    if (setting_.dropout == 0) {
      for (int64_t query = 0; query < queries.padded; query += kLanes) body(query, broadcast(1));
      return;
    }
    const int64_t row = index % geometry.heads * geometry.keys + (key < keys.count ? keys[key] : 0);
    const int64_t padded_chunk = round_up(min(geometry.chunk, geometry.queries), kTile);
    const DropoutMask<kTile> mask(setting_.random, setting_.dropout, setting_.sample_positions[index / geometry.heads],
                                  (row * geometry.chunks() + chunk_) * padded_chunk + first_query_);
    for (int64_t query = 0; query < queries.padded; query += kLanes) body(query, mask.factors(query));
  }

  const formulas::AttentionGeometry& geometry;
  const int64_t index;  ///< Over [N, heads].
  const int64_t round;
  const int64_t depth;  ///< The tiles' width: a head's, with padding.
  const float scale;
  Positions keys{};     ///< All keys that the chunk may see, except padding.
  Positions queries{};  ///< The current tile of queries.
  /// The current queries see no key outside this range of `keys`.
  int64_t key_begin = 0;
  int64_t key_end = 0;

 private:
  float window() const { return static_cast<float>(geometry.window); }

  void hide_outside_window(float* scores, float key) const {
    for (int64_t query = 0; query < queries.padded; query += kLanes) {
      const Vec distances = load(queries.positions + query) - key;
      store(scores + query, distances < window() ? load(scores + query) : broadcast(-__builtin_inff()));
    }
  }

  void hide_without_edge(float* scores, int64_t key) const {
    const float* edges = setting_.edges + (index / geometry.heads * geometry.keys + key) * geometry.queries;
    for (int64_t query = 0; query < queries.count; ++query) {
      if (edges[queries[query]] == 0) scores[query] = -__builtin_inff();
    }
  }

  int64_t position_in(int64_t slot) const {
    return geometry.sorted ? setting_.order[index * geometry.rounds * geometry.queries + slot] : slot;
  }

  const AttentionSetting& setting_;
  int64_t chunk_;
  formulas::AttentionGeometry::Slots own_;
  float* scratch_;
  int64_t first_query_ = 0;
  float earliest_query_ = 0;
  float latest_query_ = 0;
};

}  // namespace LOCKSTEP_ISA
}  // namespace lockstep::cpu
