#pragma once

#include "lockstep/nn/transformer.h"

/// The pieces that models of images share.
namespace lockstep::nn {

/// [N, H, W, C] -> [N, H / patch, W / patch, width]: a convolution whose stride is its size, with a bias. Pixels beyond
/// the last whole patch are left out.
Value embed_patches(const Scope& scope, Value x, int64_t patch, int64_t width);

/// Images -> a Vision Transformer's tokens [N, 1 + patches, width]: a class token and the embedded patches, each plus
/// its position's embedding. The table of positions is for images of `size`, and is resized for any others.
Value tokens_of_images(const Scope& scope, Value images, int64_t patch, int64_t width, std::span<const int64_t> size);

/// [N, T, C] -> [N, C]
Value class_token(const Scope& scope, Value tokens);
Value mean_of_tokens(const Scope& scope, Value tokens, int64_t first, int64_t count);

/// [N, H, W, C] -> [N, H, W, C], with a filter and a bias for each channel.
Value depthwise_convolution(const Scope& scope, Value x, int kernel);

/// LayerScale (Touvron et al. 2021): multiplies each channel by a learned gain.
Value scale_channels(const Scope& scope, Value x, double initial_gain);

struct VisionBlocks {
  TransformerSize size;
  double attention_dropout = 0;
  double drop_path = 0;                 ///< That of the last block.
  std::optional<double> initial_scale;  ///< If set, each branch ends in scale_channels().
};

/// A Vision Transformer's blocks and its last norm: [N, T, C] -> [N, T, C].
Value encode_patches(const Scope& scope, Value tokens, const VisionBlocks& blocks);

}  // namespace lockstep::nn
