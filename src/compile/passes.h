#pragma once

#include "compile/rewriter.h"
#include "lockstep/compile/fusions.h"

/// The passes of rewrite_for_speed(). Each leaves alone what does not match its pattern exactly.
namespace lockstep {

/// Computes a batch norm after a widening 1x1 convolution from the Gram matrix of the convolution's input.
void normalize_by_gram_matrix(Rewriter& graph);

/// Turns a convolution of stride 2 on an image's few channels into one of stride 1 on squares of 2 x 2 pixels.
void convolve_squares(Rewriter& graph);
/// Joins a batch norm, its ReLU and the max pooling that follows.
void pool_while_normalizing(Rewriter& graph);

/// Computes a cross-entropy and its gradient in one pass over the logits.
void join_loss_and_gradient(Rewriter& graph);
/// Takes the gradients of norms' parameters and of biases inside the kernels that already read the same tensors.
void sum_columns_on_the_way(Rewriter& graph);
/// Offers a GELU to the matrix product before it.
void join_linear_and_gelu(Rewriter& graph);

/// Replaces the three products of each wanted linear layer by products of fp8 factors.
void multiply_in_fp8(Rewriter& graph, const std::function<bool(const std::string& path)>& is_wanted);

}  // namespace lockstep
