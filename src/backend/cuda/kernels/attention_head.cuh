#pragma once

#include <cmath>

#include "backend/cuda/kernels/dropout.cuh"
#include "backend/cuda/kernels/tiles.cuh"
#include "lockstep/device/attention_operands.h"
#include "lockstep/ops/attention.h"

/// How a block of an attention kernel finds its tokens, and those that they meet.
namespace lockstep::cuda {

using Slots = formulas::AttentionGeometry::Slots;

/// What the blocks of one round of a launch share, apart from the queries, keys and values.
struct AttentionSetting : formulas::AttentionGeometry {
  KERNEL_FN int64_t tiles_in_chunk(int64_t tokens) const { return ceil_div(tokens < chunk ? tokens : chunk, kTile); }

  /// The grid whose blocks share out the `tokens` queries or keys.
  Grid grid(int64_t tokens) const {
    return {samples * heads * chunks() * tiles_in_chunk(tokens), ceil_div(depth, kTile)};
  }

  const std::int32_t* lengths = nullptr;
  const std::int32_t* order = nullptr;
  const float* edges = nullptr;
  DropoutRule dropout{0};
  RandomStream random;
  const int64_t* sample_positions = nullptr;
  float scale = 1 / std::sqrt(static_cast<float>(depth));
  int64_t round = 0;
};

/// The positions of a thread's four rows or columns of a tile; -1 where there is no token.
using Positions = std::array<int, kPiece>;

/// A block owns up to 64 tokens of one chunk, and 64 of the depth of one head's result, and is their only writer.
class Head {
 public:
  __device__ Head(const AttentionSetting& setting, int64_t tokens)
      : index(blockIdx.x / setting.tiles_in_chunk(tokens) / setting.chunks()),
        first_column(static_cast<int>(blockIdx.y) * kTile),
        setting_(setting),
        chunk_(blockIdx.x / setting.tiles_in_chunk(tokens) % setting.chunks()),
        length_(setting.lengths != nullptr ? setting.lengths[index / setting.heads] : static_cast<int>(setting.keys)) {
    own = tile_of(setting.slots(setting.round, chunk_, tokens), blockIdx.x % setting.tiles_in_chunk(tokens) * kTile);
  }

  /// Calls body(slots) for each tile of the chunks from `first_step` to `last_step` away from the block's own.
  template <class Body>
  __device__ void for_each_tile(int first_step, int last_step, int64_t tokens, const Body& body) const {
    for (int step = first_step; step <= last_step; ++step) {
      const Slots chunk = setting_.slots(setting_.round, chunk_ + step, tokens);
      for (int64_t first = 0; first < chunk.count; first += kTile) body(tile_of(chunk, first));
    }
  }

  /// Whether all of the keys are known to come after all of the queries, or before all of their windows.
  __device__ bool hides_all(Slots queries, Slots keys) const {
    if (!setting_.causal || setting_.sorted) return false;
    return keys.first >= queries.first + queries.count ||
           (setting_.window > 0 && keys.first + keys.count - 1 <= queries.first - setting_.window);
  }

  __device__ bool sees(int query, int key) const {
    return query >= 0 && key >= 0 && key < length_ && (!setting_.causal || key <= query) &&
           (setting_.window == 0 || query - key < static_cast<int>(setting_.window)) &&
           !(setting_.avoids_self && key == query) &&
           (setting_.edges == nullptr ||
            setting_.edges[(index / setting_.heads * setting_.keys + key) * setting_.queries + query] != 0);
  }

  __device__ Positions positions(Slots tile, int first) const {
    Positions found;
    unrolled<kPiece>([&](int i) {
      const int64_t slot = tile.first + first + i;
      found[i] = first + i >= tile.count ? -1 : (setting_.sorted ? order()[slot] : static_cast<int>(slot));
    });
    return found;
  }

  template <class T>
  __device__ View<T> of(Heads<T> tensor, Slots tile) const {
    const int64_t row = index / setting_.heads * tensor.tokens + (setting_.sorted ? 0 : tile.first);
    const int head = static_cast<int>(index % setting_.heads) / tensor.group;
    return {tensor.data + row * tensor.stride + head * setting_.depth, tensor.stride, static_cast<int>(tile.count),
            static_cast<int>(setting_.depth), setting_.sorted ? order() + tile.first : nullptr};
  }

  /// A query's element of a tensor [N, heads, queries].
  __device__ float of_query(const float* values, int query) const {
    return query >= 0 ? values[index * setting_.queries + query] : formulas::AttentionGeometry::kSawNothing;
  }

  /// Dropout's factors for the four queries and four keys from these slots on.
  __device__ Piece dropout_factors(int64_t query, int64_t key) const {
    Piece factors;
    for_each_of_piece([&](int i, int j) { factors[i][j] = 1; });
    if (!setting_.dropout.drops_any()) return factors;
    const int64_t piece = ((index % setting_.heads) * setting_.queries + query) * setting_.keys + key;
    unrolled<2>([&](int half) {
      const RandomBits bits = setting_.random.draw(setting_.sample_positions[index / setting_.heads], 2 * piece + half);
      unrolled<DropoutRule::kPerDraw>(
          [&](int e) { factors[2 * half + e / kPiece][e % kPiece] = setting_.dropout.factor(bits, e); });
    });
    return factors;
  }

  int64_t index;  ///< Over [N, heads].
  int first_column;
  Slots own;  ///< The block's tokens. At the end of a short chunk there may be none.

 private:
  static __device__ Slots tile_of(Slots chunk, int64_t first) {
    return {chunk.first + first, std::min(chunk.count - first, int64_t{kTile})};
  }

  __device__ const std::int32_t* order() const { return setting_.order + index * setting_.rounds * setting_.queries; }

  const AttentionSetting& setting_;
  int64_t chunk_;
  int length_;
};

}  // namespace lockstep::cuda
