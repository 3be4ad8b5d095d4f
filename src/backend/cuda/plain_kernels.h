#pragma once

#include <vector>

#include "backend/cuda/kernels.h"
#include "backend/cuda/matrix_product.h"

/// Matrix products and convolutions straight from their definitions, a thread for each sum. They check the libraries'
/// engines at a few places, and are the last resort where no engine will do. `operands` are those of an engine.
namespace lockstep::cuda {

void enqueue_plainly(const MatrixProduct& product, const std::vector<void*>& operands, cudaStream_t stream);
void enqueue_plainly(const ConvolutionLayout& layout, const std::vector<void*>& operands, cudaStream_t stream);

/// The elements of a result that are checked. Where they lie follows from its shape alone.
constexpr int kSamples = 512;

/// A sampled sum is taken in parts of this many terms, so that a deep one has many threads.
constexpr int64_t kTermsOfAPart = 1024;

/// Writes `parts` f32[kSamples, ceil(depth / kTermsOfAPart)], whose rows add up to the result's samples, before
/// any activation.
void sum_samples(const MatrixProduct& product, const std::vector<void*>& operands, float* parts, cudaStream_t stream);
void sum_samples(const ConvolutionLayout& layout, const std::vector<void*>& operands, float* parts,
                 cudaStream_t stream);

/// Copies a result's samples to `samples` f32[kSamples].
void gather_samples(const Tensor& result, float* samples, cudaStream_t stream);

/// Fills a tensor with multiples of `unit`, drawn evenly from -`most` to `most` of them.
void fill_randomly(const Tensor& tensor, int most, float unit, RandomStream random, cudaStream_t stream);

}  // namespace lockstep::cuda
