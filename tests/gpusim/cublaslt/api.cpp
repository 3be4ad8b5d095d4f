// The C boundary of cuBLASLt.

#include <cublasLt.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <map>
#include <string>

#include "gpusim/cublaslt/matmul.h"
#include "gpusim/cublaslt/refusal.h"
#include "gpusim/device.h"
#include "gpusim/settings.h"

struct cublasLtContext {};  // NOLINT(readability-identifier-naming)

namespace gpusim::cublaslt {
namespace {

struct Preference {
  std::uint64_t workspace_bytes = 0;
  std::uint32_t reductions = CUBLASLT_REDUCTION_SCHEME_MASK;
  std::array<std::uint32_t, 4> alignments{256, 256, 256, 256};  ///< The alignments of A, B, C and D.

  bool admits(const Algorithm& algorithm) const {
    return algorithm.workspace_bytes <= workspace_bytes && (algorithm.reduction & ~reductions) == 0 &&
           algorithm.alignment <= std::ranges::min(alignments);
  }
};

template <class Call>
cublasStatus_t guarded(const Call& call) {
  try {
    call();
    return CUBLAS_STATUS_SUCCESS;
  } catch (const Refusal<cublasStatus_t>& refusal) {
    report(std::string("cuBLASLt: ") + refusal.what());
    return refusal.status;
  }
}

template <class Object, class Opaque>
Object& behind(Opaque* opaque) {
  require(opaque != nullptr, kInvalid, "a descriptor must not be null");
  return *reinterpret_cast<Object*>(opaque);
}

template <class Opaque, class Object>
void create(Opaque** opaque, const Object& object) {
  *opaque = reinterpret_cast<Opaque*>(new Object(object));
}

template <class Object, class Opaque>
cublasStatus_t destroy(Opaque* opaque) {
  delete reinterpret_cast<Object*>(opaque);
  return CUBLAS_STATUS_SUCCESS;
}

template <class Field>
void assign(Field& field, const void* value, std::size_t bytes) {
  require(value != nullptr && bytes == sizeof(Field), kInvalid, "a value must have the size of its attribute");
  std::memcpy(&field, value, bytes);
}

Problem problem_of(cublasLtHandle_t handle, cublasLtMatmulDesc_t description, cublasLtMatrixLayout_t a,
                   cublasLtMatrixLayout_t b, cublasLtMatrixLayout_t c, cublasLtMatrixLayout_t d) {
  require(handle != nullptr, CUBLAS_STATUS_NOT_INITIALIZED, "the handle must not be null");
  return {behind<Description>(description), behind<Layout>(a), behind<Layout>(b), behind<Layout>(c), behind<Layout>(d)};
}

/// An algorithm may be stored and restored, so its token holds only its number, counted from 1.
Algorithm algorithm_of(const cublasLtMatmulAlgo_t* token, const Problem& problem, const Preference& otherwise) {
  const std::vector<Algorithm> algorithms = algorithms_for(problem);
  if (token == nullptr) {
    return *std::ranges::find_if(algorithms, [&](const auto& one) { return otherwise.admits(one); });
  }
  require(token->data[0] - 1 < algorithms.size(), kInvalid, "an algorithm must come from the heuristic");
  return algorithms[token->data[0] - 1];
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the vendor's names are not in our style.
extern "C" {

std::size_t cublasLtGetVersion() { return CUBLAS_VERSION; }

const char* cublasLtGetStatusString(cublasStatus_t status) {
  if (status == CUBLAS_STATUS_SUCCESS) return "success";
  return status == kUnsupported ? "not supported" : "invalid value";
}

cublasStatus_t cublasLtCreate(cublasLtHandle_t* handle) {
  return guarded([&] { create(handle, cublasLtContext{}); });
}

cublasStatus_t cublasLtDestroy(cublasLtHandle_t handle) { return destroy<cublasLtContext>(handle); }

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t* layout, cudaDataType type, std::uint64_t rows,
                                          std::uint64_t columns, int64_t leading_dimension) {
  return guarded([&] {
    const std::map<cudaDataType, Format> formats{{CUDA_R_32F, Format::kF32},
                                                 {CUDA_R_16BF, Format::kBF16},
                                                 {CUDA_R_16F, Format::kF16},
                                                 {CUDA_R_8F_E4M3, Format::kE4M3},
                                                 {CUDA_R_8F_E5M2, Format::kE5M2}};
    require(formats.contains(type), kUnsupported, "this element type is not simulated");
    require(rows > 0 && columns > 0, kUnsupported, "empty matrices are not simulated");
    create(layout,
           Layout{formats.at(type), static_cast<int64_t>(rows), static_cast<int64_t>(columns), leading_dimension});
  });
}

cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t layout) { return destroy<Layout>(layout); }

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t* description, cublasComputeType_t compute_type,
                                        cudaDataType_t scale_type) {
  return guarded([&] {
    require(compute_type == CUBLAS_COMPUTE_32F || compute_type == CUBLAS_COMPUTE_32F_FAST_TF32, kUnsupported,
            "only f32 and TF32 arithmetic are simulated");
    require(scale_type == CUDA_R_32F, kUnsupported, "f32 arithmetic needs f32 for alpha and beta");
    create(description, Description{compute_type});
  });
}

cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t description) { return destroy<Description>(description); }

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t opaque, cublasLtMatmulDescAttributes_t attribute,
                                              const void* value, std::size_t bytes) {
  return guarded([&] {
    auto& description = behind<Description>(opaque);
    switch (attribute) {
      case CUBLASLT_MATMUL_DESC_TRANSA:
        return assign(description.operation_a, value, bytes);
      case CUBLASLT_MATMUL_DESC_TRANSB:
        return assign(description.operation_b, value, bytes);
      case CUBLASLT_MATMUL_DESC_EPILOGUE:
        return assign(description.epilogue, value, bytes);
      case CUBLASLT_MATMUL_DESC_BIAS_POINTER:
        return assign(description.bias, value, bytes);
      case CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_POINTER:
        return assign(description.auxiliary, value, bytes);
      case CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_LD:
        return assign(description.auxiliary_leading_dimension, value, bytes);
      case CUBLASLT_MATMUL_DESC_A_SCALE_POINTER:
        return assign(description.scale_a, value, bytes);
      case CUBLASLT_MATMUL_DESC_B_SCALE_POINTER:
        return assign(description.scale_b, value, bytes);
      case CUBLASLT_MATMUL_DESC_FAST_ACCUM:
        return assign(description.accumulates_fast, value, bytes);
      default:
        throw Refusal(kUnsupported, "this attribute of a product is not simulated");
    }
  });
}

cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t* preference) {
  return guarded([&] { create(preference, Preference{}); });
}

cublasStatus_t cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t preference) {
  return destroy<Preference>(preference);
}

cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t opaque,
                                                    cublasLtMatmulPreferenceAttributes_t attribute, const void* value,
                                                    std::size_t bytes) {
  return guarded([&] {
    auto& preference = behind<Preference>(opaque);
    switch (attribute) {
      case CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES:
        return assign(preference.workspace_bytes, value, bytes);
      case CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK:
        return assign(preference.reductions, value, bytes);
      case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES:
      case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES:
      case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES:
      case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES:
        return assign(preference.alignments[attribute - CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES], value, bytes);
      default:
        throw Refusal(kUnsupported, "this preference is not simulated");
    }
  });
}

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t handle, cublasLtMatmulDesc_t description,
                                              cublasLtMatrixLayout_t a, cublasLtMatrixLayout_t b,
                                              cublasLtMatrixLayout_t c, cublasLtMatrixLayout_t d,
                                              cublasLtMatmulPreference_t preference, int capacity,
                                              cublasLtMatmulHeuristicResult_t* results, int* count) {
  return guarded([&] {
    require(capacity > 0, kInvalid, "the heuristic must be asked for at least one algorithm");
    const std::vector<Algorithm> algorithms = algorithms_for(problem_of(handle, description, a, b, c, d));
    *count = 0;
    for (std::size_t index = 0; index < algorithms.size() && *count < capacity; ++index) {
      // As the real one is reported to answer for a matrix of one row or column.
      require(!is_planted("GPUSIM_REFUSED_WORK", name_of(algorithms[index])), kInvalid, "there is no algorithm");
      if (!behind<Preference>(preference).admits(algorithms[index])) continue;
      results[(*count)++] = {.algo = {{index + 1}}, .workspaceSize = algorithms[index].workspace_bytes};
    }
  });
}

cublasStatus_t cublasLtMatmulAlgoConfigGetAttribute(const cublasLtMatmulAlgo_t* algorithm,
                                                    cublasLtMatmulAlgoConfigAttributes_t attribute, void* value,
                                                    std::size_t bytes, std::size_t* written) {
  return guarded([&] {
    // The algorithm's tile and the other knobs are all "undefined", which is 0.
    const bool is_short =
        attribute == CUBLASLT_ALGO_CONFIG_CLUSTER_SHAPE_ID || attribute == CUBLASLT_ALGO_CONFIG_INNER_SHAPE_ID;
    require(bytes == (is_short ? 2 : 4), kInvalid, "a value must have the size of its attribute");
    const std::uint64_t number = attribute == CUBLASLT_ALGO_CONFIG_ID ? algorithm->data[0] : 0;
    std::memcpy(value, &number, bytes);
    *written = bytes;
  });
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t handle, cublasLtMatmulDesc_t description, const void* alpha,
                              const void* a, cublasLtMatrixLayout_t a_layout, const void* b,
                              cublasLtMatrixLayout_t b_layout, const void* beta, const void* c,
                              cublasLtMatrixLayout_t c_layout, void* d, cublasLtMatrixLayout_t d_layout,
                              const cublasLtMatmulAlgo_t* algorithm, void* workspace, std::size_t workspace_bytes,
                              cudaStream_t stream) {
  return guarded([&] {
    const Problem problem = problem_of(handle, description, a_layout, b_layout, c_layout, d_layout);
    require(alpha != nullptr && beta != nullptr, kInvalid, "alpha and beta must not be null");
    enqueue_matmul(stream, problem, algorithm_of(algorithm, problem, {.workspace_bytes = workspace_bytes}),
                   {load(Format::kF32, alpha, 0), load(Format::kF32, beta, 0), a, b, c, d, workspace, workspace_bytes});
  });
}

}  // extern "C"
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

}  // namespace gpusim::cublaslt
