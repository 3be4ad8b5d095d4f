#pragma once

#include <cublasLt.h>

#include <cstdint>
#include <string>
#include <vector>

#include "gpusim/cublaslt/arithmetic.h"

/// D = activation(alpha op(A) op(B) + beta C + bias). A broken rule throws a Refusal<cublasStatus_t>.
namespace gpusim::cublaslt {

constexpr cublasStatus_t kInvalid = CUBLAS_STATUS_INVALID_VALUE;
constexpr cublasStatus_t kUnsupported = CUBLAS_STATUS_NOT_SUPPORTED;

/// Column-major.
struct Layout {
  Format format;
  int64_t rows;
  int64_t columns;
  int64_t leading_dimension;

  int64_t bytes() const { return ((columns - 1) * leading_dimension + rows) * size_of(format); }
  bool operator==(const Layout&) const = default;
};

struct Description {
  cublasComputeType_t compute_type;
  std::int32_t operation_a = CUBLAS_OP_N;
  std::int32_t operation_b = CUBLAS_OP_N;
  std::uint32_t epilogue = CUBLASLT_EPILOGUE_DEFAULT;
  const void* bias = nullptr;
  void* auxiliary = nullptr;  ///< Gets the input of a GELU.
  int64_t auxiliary_leading_dimension = 0;
  const float* scale_a = nullptr;
  const float* scale_b = nullptr;
  std::int8_t accumulates_fast = 0;
};

struct Problem {
  Description description;
  Layout a;
  Layout b;
  Layout c;
  Layout d;
};

struct Algorithm {
  cublasLtReductionScheme_t reduction = CUBLASLT_REDUCTION_SCHEME_NONE;
  std::uint32_t alignment = 1;  ///< What the four matrices' addresses must be multiples of.
  std::uint64_t workspace_bytes = 0;
};

struct Arguments {
  float alpha;
  float beta;
  const void* a;
  const void* b;
  const void* c;
  void* d;
  void* workspace;
  std::uint64_t workspace_bytes;
};

/// As a trace shows it.
std::string name_of(const Algorithm& algorithm);

/// The algorithms that a careful caller must reject come first. The last needs neither workspace nor alignment.
std::vector<Algorithm> algorithms_for(const Problem& problem);

void enqueue_matmul(cudaStream_t stream, const Problem& problem, const Algorithm& algorithm,
                    const Arguments& arguments);

}  // namespace gpusim::cublaslt
