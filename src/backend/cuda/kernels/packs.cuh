#pragma once

#include <cuda_runtime.h>
// These headers build on definitions in the runtime's header, so they come after that.
#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <array>
#include <cstdint>

#include "backend/cuda/kernels.h"
#include "lockstep/core/small_floats.h"

/// A thread moves N neighbouring elements at once: 16 bytes where a row is a whole number of such packs, else one
/// element. Arithmetic is in float.
namespace lockstep::cuda {

template <std::size_t N>
using Floats = std::array<float, N>;

/// Elements as they lie in memory.
template <class T, int N>
struct alignas(std::min<std::size_t>(sizeof(T) * N, kPackBytes)) Pack {
  __device__ float operator[](int i) const { return static_cast<float>(elements[i]); }

  std::array<T, N> elements;
};

/// A pack is stored in whole words, because the compiler would otherwise give each bf16 a register.
template <int N>
struct alignas(sizeof(BFloat16) * N) Pack<BFloat16, N> {
  __device__ float operator[](int i) const {
    return __builtin_bit_cast(float, i % 2 == 0 ? pairs[i / 2] << 16U : pairs[i / 2] & 0xFFFF0000U);
  }

  std::array<std::uint32_t, N / 2> pairs;
};

template <int N>
struct alignas(sizeof(Float16) * N) Pack<Float16, N> {
  __device__ float operator[](int i) const {
    return __half2float(__half_raw{static_cast<std::uint16_t>(i % 2 == 0 ? pairs[i / 2] : pairs[i / 2] >> 16U)});
  }

  std::array<std::uint32_t, N / 2> pairs;
};

template <>
struct Pack<BFloat16, 1> {
  __device__ float operator[](int /*i*/) const { return to_float(element); }

  BFloat16 element;
};

template <>
struct Pack<Float16, 1> {
  __device__ float operator[](int /*i*/) const { return __half2float(__half_raw{element.bits}); }

  Float16 element;
};

template <int N, class T>
__device__ Pack<T, N> load(const T* source) {
  return *reinterpret_cast<const Pack<T, N>*>(source);
}

/// Loads from an optional input, and gives zeros if the input is left out.
template <int N, class T>
__device__ Pack<T, N> load_or_zero(const T* tensor, int64_t at) {
  return tensor != nullptr ? load<N>(tensor + at) : Pack<T, N>{};
}

/// Calls body(0) to body(N - 1), unrolled, so that the arrays which it indexes stay in registers.
template <int N, class Body>
__device__ __forceinline__ void unrolled(const Body& body) {
#pragma unroll
  for (int i = 0; i < N; ++i) body(i);
}

/// Stores value(0) to value(N - 1), in global memory only.
template <int N, class T, class Value>
__device__ __forceinline__ void store(T* destination, const Value& value) {
  Pack<T, N> pack;
  if constexpr (!OneOf<T, BFloat16, Float16>) {
    unrolled<N>([&](int i) { pack.elements[i] = static_cast<T>(value(i)); });
  } else if constexpr (N == 1) {
    pack.element = from_float<T>(value(0));
  } else {
    unrolled<N / 2>([&](int i) {
      const float first = value(2 * i);
      const float second = value(2 * i + 1);
      if constexpr (std::is_same_v<T, BFloat16>) {
        const __nv_bfloat162_raw pair = __floats2bfloat162_rn(first, second);
        pack.pairs[i] = pair.x | static_cast<std::uint32_t>(pair.y) << 16U;
      } else {
        const __half2_raw pair = __floats2half2_rn(first, second);
        pack.pairs[i] = pair.x | static_cast<std::uint32_t>(pair.y) << 16U;
      }
    });
  }
  if constexpr (sizeof(pack) == kPackBytes) {
    // An ordinary store. Written as an assignment, nvcc 13.0 splits one of each batch into four.
    __stwb(reinterpret_cast<uint4*>(destination), __builtin_bit_cast(uint4, pack));
  } else {
    *reinterpret_cast<Pack<T, N>*>(destination) = pack;
  }
}

template <int N, class T>
__device__ void store_zeros(T* destination) {
  *reinterpret_cast<Pack<T, N>*>(destination) = {};
}

/// The indices first, first + stride, ... below end.
struct Stride {
  int64_t first;
  int64_t end;
  int64_t stride;
};

/// Calls use(index, fetch(index)) for each index, but fetches kBatch before it uses the first. Memory is only kept busy
/// by many loads in flight, and the compiler may not move a load above a store to a tensor that could be the same one.
template <int kBatch, class Fetch, class Use>
__device__ __forceinline__ void in_batches(Stride indices, const Fetch& fetch, const Use& use) {
  for (int64_t index = indices.first; index < indices.end; index += kBatch * indices.stride) {
    std::array<decltype(fetch(index)), kBatch> fetched{};
    unrolled<kBatch>([&](int i) {
      if (index + i * indices.stride < indices.end) fetched[i] = fetch(index + i * indices.stride);
    });
    unrolled<kBatch>([&](int i) {
      if (index + i * indices.stride < indices.end) use(index + i * indices.stride, fetched[i]);
    });
  }
}

/// Calls body(T{}) with the element type of a floating tensor.
template <class Body>
void with_element_type(const Tensor& tensor, const Body& body) {
  if (tensor.type.dtype == DType::kBF16) {
    body(BFloat16{});
  } else if (tensor.type.dtype == DType::kF16) {
    body(Float16{});
  } else {
    body(float{});
  }
}

template <class T, int N>
struct Packing {};

/// Calls body(Packing<T, N>{}) with the widest pack that divides `extent`.
template <class T, class Body>
void with_packs_of(int64_t extent, const Body& body) {
  constexpr int kWide = kPackBytes / sizeof(T);
  if (extent % kWide == 0) {
    body(Packing<T, kWide>{});
  } else {
    body(Packing<T, 1>{});
  }
}

template <class Body>
void with_packs(const Tensor& tensor, int64_t extent, const Body& body) {
  with_element_type(tensor, [&]<class T>(T) { with_packs_of<T>(extent, body); });
}

}  // namespace lockstep::cuda
