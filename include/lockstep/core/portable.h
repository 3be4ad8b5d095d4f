#pragma once

// Marks arithmetic that is compiled for several CPU instruction sets and for GPUs. It is always inlined: of several
// out-of-line copies the linker would keep one at random, perhaps one that this CPU cannot run.
#ifdef __CUDACC__
#define KERNEL_FN __host__ __device__ __forceinline__
#else
#define KERNEL_FN inline __attribute__((always_inline))
#endif
