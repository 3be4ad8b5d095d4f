#pragma once

#include "lockstep/device/launch.h"

/// Where attention's queries, keys and values lie, be they in one tensor or in three.
namespace lockstep {

/// A tensor [N, tokens, ...] whose rows hold the heads side by side, from `data` on.
template <class T>
struct Heads {
  T* data;
  int64_t tokens;
  int64_t stride;
};

template <class T>
struct Qkv {
  Heads<T> queries;
  Heads<T> keys;
  Heads<T> values;
};

template <class T>
[[gnu::always_inline]] inline Heads<T> heads_of(const Tensor& tensor, int64_t parts = 1, int64_t part = 0) {
  const int64_t width = tensor.shape().back();
  return {static_cast<T*>(tensor.data) + width / parts * part, tensor.shape()[1], width};
}

template <class T>
[[gnu::always_inline]] inline Qkv<T> packed_in(const Tensor& qkv) {
  return {heads_of<T>(qkv, 3, 0), heads_of<T>(qkv, 3, 1), heads_of<T>(qkv, 3, 2)};
}

/// Three tensors, from `first` on.
template <class T>
[[gnu::always_inline]] inline Qkv<T> apart_in(const Tensor* first) {
  return {heads_of<T>(first[0]), heads_of<T>(first[1]), heads_of<T>(first[2])};
}

}  // namespace lockstep
