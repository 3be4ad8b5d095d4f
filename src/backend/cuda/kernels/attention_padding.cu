// The small kernels around cuDNN's attention on padded samples. They write only zeros, so they treat f16 as bf16.

#include "backend/cuda/kernels/threads.cuh"
#include "lockstep/device/attention_operands.h"

namespace lockstep::cuda {
namespace {

using Geometry = formulas::AttentionGeometry;

/// How many of a sample's queries, from the first on, see at least one of its `length` keys.
__device__ int64_t queries_with_keys(const Geometry& geometry, int64_t length) {
  if (length <= 0) return 0;
  return geometry.window > 0 ? std::min(geometry.queries, length + geometry.window - 1) : geometry.queries;
}

KERNEL write_lengths(Geometry geometry, const std::int32_t* lengths, std::int32_t* of_queries, std::int32_t* of_keys) {
  const Stride share = packs_of_thread<1>(geometry.samples);
  for (int64_t sample = share.first; sample < share.end; sample += share.stride) {
    of_queries[sample] = static_cast<std::int32_t>(std::max<int64_t>(1, queries_with_keys(geometry, lengths[sample])));
    of_keys[sample] = static_cast<std::int32_t>(std::max<int64_t>(1, lengths[sample]));
  }
}

/// A warp zeroes the heads of one token.
__device__ void clear_token(const Geometry& geometry, Heads<BFloat16> tensor, int64_t sample, int64_t token) {
  constexpr int kPack = kPackBytes / sizeof(BFloat16);
  BFloat16* row = tensor.data + (sample * tensor.tokens + token) * tensor.stride;
  const Stride packs = packs_of_lane<kPack>(geometry.heads / tensor.group * geometry.depth);
  for (int64_t column = packs.first; column < packs.end; column += packs.stride) {
    store<kPack>(row + column, [](int /*i*/) { return 0.0F; });
  }
}

/// A warp for each query.
KERNEL clear_outputs(Geometry geometry, const std::int32_t* lengths, Heads<BFloat16> y, float* log_sum_exp) {
  const int64_t sample = warp_in_grid() / geometry.queries;
  const int64_t query = warp_in_grid() % geometry.queries;
  if (sample >= geometry.samples || query < queries_with_keys(geometry, lengths[sample])) return;
  clear_token(geometry, y, sample, query);
  for (int64_t head = lane(); head < geometry.heads; head += kWarp) {
    log_sum_exp[(sample * geometry.heads + head) * geometry.queries + query] = Geometry::kSawNothing;
  }
}

/// A warp for each of the `tokens` of a sample, which cover both its queries and its keys.
KERNEL clear_gradients(Geometry geometry, int64_t tokens, const std::int32_t* lengths, Qkv<BFloat16> gradients) {
  const int64_t sample = warp_in_grid() / tokens;
  const int64_t token = warp_in_grid() % tokens;
  if (sample >= geometry.samples) return;
  if (token >= queries_with_keys(geometry, lengths[sample]) && token < geometry.queries) {
    clear_token(geometry, gradients.queries, sample, token);
  }
  if (token >= lengths[sample] && token < geometry.keys) {
    clear_token(geometry, gradients.keys, sample, token);
    clear_token(geometry, gradients.values, sample, token);
  }
}

}  // namespace

void write_attention_lengths(const Geometry& geometry, const std::int32_t* lengths, std::int32_t* of_queries,
                             std::int32_t* of_keys, cudaStream_t stream) {
  start(write_lengths, grid_for_packs(geometry.samples), stream, geometry, lengths, of_queries, of_keys);
}

void clear_attention_padding(const Geometry& geometry, const Launch& launch, cudaStream_t stream) {
  using ops::Attention;
  const auto* lengths = launch.in<std::int32_t>(Attention::kLengths);
  if (launch.op.as<Attention>() != nullptr) {
    start(clear_outputs, grid_for_warps(geometry.samples * geometry.queries), stream, geometry, lengths,
          heads_of<BFloat16>(launch.outputs[Attention::kY]), launch.out<float>(Attention::kLogSumExp));
  } else {
    const int64_t tokens = std::max(geometry.queries, geometry.keys);
    start(clear_gradients, grid_for_warps(geometry.samples * tokens), stream, geometry, tokens, lengths,
          qkv_in<BFloat16>(launch.outputs, geometry));
  }
}

}  // namespace lockstep::cuda
