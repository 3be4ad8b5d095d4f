#pragma once

#include "lockstep/device/launch.h"
#include "lockstep/ops/attention.h"

/// Where attention's queries, keys and values lie, whether they are packed in one tensor or apart in three.
namespace lockstep {

/// A tensor [N, tokens, ...] whose rows hold the heads side by side, from `data` on.
template <class T>
struct Heads {
  T* data;
  int64_t tokens;
  int64_t stride;
  int group = 1;  ///< How many query heads share each of these heads.
};

template <class T>
struct Qkv {
  Heads<T> queries;
  Heads<T> keys;
  Heads<T> values;
};

[[gnu::always_inline]] inline formulas::AttentionGeometry geometry_of(const ops::AttentionOptions& options,
                                                                      const Launch& launch) {
  using ops::Attention;
  const auto& in = launch.inputs;
  return options.geometry(in[Attention::kQueries].type, in[Attention::kKeys].type, in[Attention::kOrder].type);
}

template <class T>
[[gnu::always_inline]] inline Heads<T> heads_of(const Tensor& tensor, int64_t first_column = 0, int64_t group = 1) {
  return {static_cast<T*>(tensor.data) + first_column, tensor.shape()[1], tensor.shape().back(),
          static_cast<int>(group)};
}

/// `tensors` are the inputs of either pass, or the outputs of the backward pass. Each begins with these three.
template <class T>
[[gnu::always_inline]] inline Qkv<T> qkv_in(const std::vector<Tensor>& tensors,
                                            const formulas::AttentionGeometry& geometry) {
  const Tensor& queries = tensors[ops::Attention::kQueries];
  const Tensor& keys = tensors[ops::Attention::kKeys];
  const int64_t group = geometry.group();
  if (keys.data != nullptr) {
    return {heads_of<T>(queries), heads_of<T>(keys, 0, group), heads_of<T>(tensors[ops::Attention::kValues], 0, group)};
  }
  return {heads_of<T>(queries), heads_of<T>(queries, geometry.heads * geometry.depth, group),
          heads_of<T>(queries, (geometry.heads + geometry.kv_heads) * geometry.depth, group)};
}

/// Where a backward kernel writes. The query heads of a group run in parallel, so each writes its own gradient of the
/// shared keys and values to `scratch`, which holds twice geometry.ungrouped_elements(). A last pass sums the groups.
template <class T>
[[gnu::always_inline]] inline Qkv<T> ungrouped(const Qkv<T>& gradients, const formulas::AttentionGeometry& geometry,
                                               T* scratch) {
  if (geometry.group() == 1) return gradients;
  const int64_t width = geometry.heads * geometry.depth;
  return {gradients.queries,
          {scratch, geometry.keys, width},
          {scratch + geometry.ungrouped_elements(), geometry.keys, width}};
}

}  // namespace lockstep
