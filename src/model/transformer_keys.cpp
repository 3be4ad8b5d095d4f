#include "lockstep/model/transformer_keys.h"

#include <array>
#include <cmath>

#include "lockstep/core/error.h"
#include "lockstep/model/kinds.h"

namespace lockstep {
namespace {

int64_t read_head_width(Keys& keys, const nn::TransformerSize& size) {
  return keys.integer({"head_width", "The size of one head's vectors", "`width` / `heads`"}, size.width / size.heads,
                      {.max = 1024});
}

nn::Rope::Scaling read_rope_scaling(Keys& keys) {
  using enum nn::Rope::Scaling::Type;
  const auto type =
      keys.choice_of({"type", "How the pairs between the two bounds are slowed. `linear` slows all in full"},
                     {{"llama3", kLlama3}, {"yarn", kYarn}, {"linear", kLinear}}, kLlama3);
  const double factor =
      keys.real({"factor", "The factor by which slow pairs of elements are slowed further"}, 8, {.min = 1});
  const nn::Rope::Scaling scaling{
      type,
      factor,
      keys.real({"low_turns", "A pair that turns less often than this within the original context is slowed in full"},
                1, {.above_min = type == kYarn}),
      keys.real({"high_turns", "A pair that turns more often than this is left alone", "4; 32 for `yarn`"},
                type == kYarn ? 32 : 4),
      keys.integer({"original_context", "The context of the pre-training"}, 8192),
      keys.real({"attention_factor", "Multiplies the queries and the keys", "1; 1 + 0.1 ln `factor` for `yarn`"},
                type == kYarn ? 1 + 0.1 * std::log(factor) : 1, kPositive)};
  if (scaling.high_turns <= scaling.low_turns)
    refuse("{} must be above {}", keys.name("high_turns"), keys.name("low_turns"));
  return scaling;
}

nn::Hashing read_hashing(Keys& keys, int64_t chunks) {
  // The paper has two hash buckets for each chunk. Hashing a token takes time for each bucket, so their number is
  // capped.
  const int64_t buckets = keys.integer(
      {"buckets", "The number of hash buckets, which must be even", "two for each chunk of the context, at most 512"},
      std::clamp<int64_t>(2 * chunks, 2, 512), {.min = 2, .max = 65536});
  if (buckets % 2 != 0) refuse("{} must be even, got {}", keys.name("buckets"), buckets);
  return {.buckets = buckets, .rounds = keys.integer({"rounds", "The number of hashing rounds"}, 2, {.max = 64})};
}

}  // namespace

nn::TransformerSize read_block_size(Keys& keys, const UsualSize& usual) {
  nn::TransformerSize size{.layers = 1, .norm_epsilon = usual.norm_epsilon};
  size.heads = keys.integer(
      Key("heads", "The number of attention heads. It must divide `width`").inheriting(Inheritance::kValue), 4);
  size.width = keys.integer({"width",
                             "The size of a token's hidden state; in a convolutional network, the channels of the "
                             "stem, which each later stage doubles"},
                            usual.width, {.max = 1 << 20});
  if (size.width % size.heads != 0) {
    refuse("{} ({}) must be a multiple of {} ({})", keys.name("width"), size.width, keys.name("heads"), size.heads);
  }
  // A gated layer has three matrices, so two thirds of the hidden size gives the same number of parameters.
  size.feed_forward = keys.integer({"feed_forward", "The hidden size of a feed-forward layer",
                                    usual.gated ? "8/3 x `width`, rounded up to 32" : "4 x `width`"},
                                   usual.gated ? round_up(8 * size.width / 3, 32) : 4 * size.width);
  return size;
}

nn::TransformerSize read_transformer_size(Keys& keys, const UsualSize& usual) {
  const int64_t layers = keys.integer(
      {"layers", "The number of blocks; in the encoder and in the decoder, where there are both"}, 4, {.max = 256});
  nn::TransformerSize size = read_block_size(keys, usual);
  size.layers = layers;
  size.dropout = keys.real({"dropout",
                            "The dropout rate of the embeddings and the residual branches. The masks do not depend on "
                            "ranks, threads or micro-batches"},
                           usual.dropout, kFraction);
  size.norm_epsilon =
      keys.real({"norm_epsilon", "Added to the variance in each norm"}, usual.norm_epsilon, {.min = 1e-30, .max = 1});
  return size;
}

double read_attention_dropout(Keys& keys) {
  return keys.real({"attention_dropout", "The dropout rate of the attention weights"}, 0, kFraction);
}

int64_t read_patch(Keys& keys, int64_t usual) {
  return keys.integer({"patch", "The side of a patch, in pixels"}, usual, {.max = 1024});
}

double read_initial_scale(Keys& keys, double usual) {
  return keys.real({"initial_scale", "The first value of the learned gain at the end of each branch (LayerScale)"},
                   usual, kPositive);
}

std::optional<int64_t> read_sliding_window(Keys& keys) {
  return keys.optional_integer({"sliding_window", "The most tokens that a token attends to, itself included", "none"});
}

bool read_tying(Keys& keys) {
  return keys.flag({"tie_embeddings", "Whether the output layer shares the token table's weights"}, true);
}

nn::Heads read_rotary_heads(Keys& keys, const nn::TransformerSize& size) {
  constexpr int64_t kWidestHead = 256;
  const int64_t kv_heads = keys.integer(
      {"kv_heads", "The heads of the keys and values, for grouped-query attention. They must divide `heads`",
       "`heads`"},
      size.heads);
  if (size.heads % kv_heads != 0) {
    refuse("{} ({}) must be a multiple of {} ({})", keys.name("heads"), size.heads, keys.name("kv_heads"), kv_heads);
  }
  const int64_t width = read_head_width(keys, size);
  if (width % 2 != 0 || width > kWidestHead) {
    refuse("{}, by default {} / {}, must be even and at most {} for rotary positions, got {}", keys.name("head_width"),
           keys.name("width"), keys.name("heads"), kWidestHead, width);
  }
  return {.queries = size.heads, .keys = kv_heads, .width = width};
}

nn::Rope read_rope(Keys& keys, double usual_base) {
  return {
      keys.real({"rope_base", "The base of the rotary position embeddings. `head_width` must be even, and at most 256"},
                usual_base, {.min = 1, .max = 1e12}),
      keys.optional_section(
          {"rope_scaling", "Stretches the rotary positions for a longer context, as transformers does"},
          read_rope_scaling)};
}

SublayerOptions read_sublayers(Keys& keys, const nn::TransformerSize& size, int64_t max_context,
                               const UsualSublayers& usual) {
  const std::vector<int> kinds =
      keys.sequence({"attention", "[The kinds of attention](long-sequences.md#attention), repeated over the layers"},
                    {"full", "local", "hashed"}, usual.attention);
  const nn::Heads heads{.queries = size.heads, .width = read_head_width(keys, size)};
  const int64_t local_chunk = keys.integer({"local_chunk", "The tokens in a chunk of local attention"}, 64);
  const int64_t hashed_chunk = keys.integer({"hashed_chunk", "The tokens in a chunk of hashed attention"}, 64);
  const nn::Hashing hashing = read_hashing(keys, max_context / hashed_chunk);
  const std::array<nn::Attention, 3> full_local_hashed{{{.heads = heads},
                                                        {.heads = heads, .chunk = local_chunk},
                                                        {.heads = heads, .chunk = hashed_chunk, .hashing = hashing}}};

  SublayerOptions options{.heads = heads};
  for (const int kind : kinds) options.attention.push_back(full_local_hashed.at(kind));
  options.reversible =
      keys.flag(Key("reversible", "Whether the backward pass rebuilds each block's input, in place of keeping it")
                    .inheriting(Inheritance::kValue),
                usual.reversible);
  keys.null_is_zero("feed_forward_chunk");
  const int64_t chunk = keys.integer(
      {"feed_forward_chunk", "The tokens that a feed-forward layer takes at a time, a multiple of 8. 0: all"},
      usual.feed_forward_chunk, {.min = 0});
  if (chunk % 8 != 0) refuse("{} must be a multiple of 8, got {}", keys.name("feed_forward_chunk"), chunk);
  if (chunk > 0 && max_context > kMostChunks * chunk) {
    refuse("{} ({}) cuts the context into more than {} chunks; raise it", keys.name("feed_forward_chunk"), chunk,
           kMostChunks);
  }
  options.feed_forward_chunk = chunk;
  return options;
}

}  // namespace lockstep
