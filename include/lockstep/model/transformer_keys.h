#pragma once

#include "lockstep/keys/keys.h"
#include "lockstep/nn/transformer.h"

/// The keys that several families of Transformers have, each declared once.
namespace lockstep {

/// The defaults that differ between families.
struct UsualSize {
  int64_t width = 128;
  bool gated = false;  ///< The feed-forward layers have a third matrix.
  double dropout = 0;
  double norm_epsilon = 1e-5;
};

/// Reads only `heads`, `width` and `feed_forward`, for a model of one block.
nn::TransformerSize read_block_size(Keys& keys, const UsualSize& usual);
nn::TransformerSize read_transformer_size(Keys& keys, const UsualSize& usual = {});

double read_attention_dropout(Keys& keys);
int64_t read_patch(Keys& keys, int64_t usual);
double read_initial_scale(Keys& keys, double usual);
std::optional<int64_t> read_sliding_window(Keys& keys);
/// Reads whether the output layer shares its weights with the token embedding.
bool read_tying(Keys& keys);

/// Reads the attention heads, which may be grouped. Their width must suit rotary positions.
nn::Heads read_rotary_heads(Keys& keys, const nn::TransformerSize& size);
nn::Rope read_rope(Keys& keys, double usual_base);

struct UsualSublayers {
  std::vector<std::string> attention;
  bool reversible = false;
  int64_t feed_forward_chunk = 0;
};

/// The attention and feed-forward options of a model for long sequences.
struct SublayerOptions {
  /// A layer's self-attention, with its heads, chunk and hashing. The family adds what depends on the tokens.
  nn::Attention attention_in(int64_t layer) const { return attention[layer % attention.size()]; }

  nn::Heads heads;
  std::vector<nn::Attention> attention;  ///< Repeated over the layers.
  bool reversible = false;
  int64_t feed_forward_chunk = 0;  ///< 0: all tokens at once.
};

SublayerOptions read_sublayers(Keys& keys, const nn::TransformerSize& size, int64_t max_context,
                               const UsualSublayers& usual);

}  // namespace lockstep
