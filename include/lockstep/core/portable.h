#pragma once

// KERNEL_FN marks functions that are compiled for several CPU instruction sets and for GPUs. They are always inlined,
// because the linker would keep an arbitrary one of their out-of-line copies, perhaps one that this CPU cannot run.
#ifdef __CUDACC__
#define KERNEL_FN __host__ __device__ __forceinline__
#else
#define KERNEL_FN inline __attribute__((always_inline))
#endif
