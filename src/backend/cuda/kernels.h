#pragma once

#include <cuda_runtime_api.h>

#include <functional>
#include <span>
#include <vector>

#include "backend/cuda/op_kernels.h"

/// Helper kernels that belong to no single op. Each function puts its work on `stream` and returns.
namespace lockstep::cuda {

/// Runs an op whose kernel is in lockstep/portable.
void enqueue_portable(const Launch& launch, cudaStream_t stream);

/// One launch that does the work of several, by a table that has to be on the device.
struct JoinedLaunch {
  std::vector<std::byte> table;
  std::function<void(const std::byte* table_on_device, cudaStream_t stream)> enqueue;
};

/// For launches of one JoinedOp.
JoinedLaunch join(std::span<const Launch> launches);

/// Sees both tensors as matrices, and copies between their top left corners, converting their types. What the source
/// does not cover becomes zero.
void copy_corner(const Tensor& destination, const Tensor& source, cudaStream_t stream);

/// Writes the two numbers from which cuDNN draws the dropout mask of one piece of attention: a seed that depends on the
/// first position and on the piece's index, and 0.
void seed_attention_dropout(RandomStream random, const int64_t* positions, int64_t piece, int64_t* seed,
                            int64_t* offset, cudaStream_t stream);

/// Turns attention's key `lengths` into cuDNN's two arrays of lengths. A softmax over no keys can give NaN there, so a
/// query that sees no key counts as padding, and an empty sample keeps one query and one key.
void write_attention_lengths(const formulas::AttentionGeometry& geometry, const std::int32_t* lengths,
                             std::int32_t* of_queries, std::int32_t* of_keys, cudaStream_t stream);

/// Completes the outputs of either pass of attention after cuDNN, which leaves them undefined for padding. Padded
/// keys and queries that see no key get what our own kernel gives them.
void clear_attention_padding(const formulas::AttentionGeometry& geometry, const Launch& launch, cudaStream_t stream);

/// Fails unless the status is success. `action` is what was being done: "starting a kernel".
void check(cudaError_t status, const char* action);

}  // namespace lockstep::cuda
