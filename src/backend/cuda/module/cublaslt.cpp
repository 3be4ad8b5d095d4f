// cuBLASLt is column-major, so it sees each of our matrices transposed. We therefore ask it for
// transposed result = transposed right x transposed left: its A is our right, and its B is our left.

#include "backend/cuda/module/cublaslt.h"

#include "lockstep/core/error.h"
#include "lockstep/graph/state.h"

namespace lockstep::cuda {
namespace {

constexpr int kSuggestions = 8;

using Layout = Handle<cublasLtMatrixLayout_t, cublasLtMatrixLayoutDestroy>;

void check_cublas(cublasStatus_t status) {
  if (status != CUBLAS_STATUS_SUCCESS) {
    fail("cuBLASLt failed: {}; CUBLASLT_LOG_LEVEL=1 says more", cublasLtGetStatusString(status));
  }
}

cudaDataType cuda_type_of(DType dtype) {
  if (is_fp8(dtype)) return dtype == DType::kE4M3 ? CUDA_R_8F_E4M3 : CUDA_R_8F_E5M2;
  if (dtype == DType::kF32) return CUDA_R_32F;
  return dtype == DType::kBF16 ? CUDA_R_16BF : CUDA_R_16F;
}

cublasLtEpilogue_t epilogue_of(const MatrixProduct& product) {
  if (product.epilogue == MatrixProduct::Epilogue::kRelu) return CUBLASLT_EPILOGUE_RELU_BIAS;
  if (product.epilogue == MatrixProduct::Epilogue::kGelu) return CUBLASLT_EPILOGUE_GELU_AUX_BIAS;
  return product.bias ? CUBLASLT_EPILOGUE_BIAS : CUBLASLT_EPILOGUE_DEFAULT;
}

/// The layout of a row-major matrix that is [rows, columns], or that is stored transposed.
Layout make_layout(DType dtype, int64_t rows, int64_t columns, bool transposed) {
  if (transposed) std::swap(rows, columns);
  cublasLtMatrixLayout_t layout = nullptr;
  check_cublas(cublasLtMatrixLayoutCreate(&layout, cuda_type_of(dtype), columns, rows, columns));
  return Layout(layout);
}

/// What all engines of a product share.
struct Descriptors {
  Descriptors(const MatrixProduct& product, bool tf32)
      : left(make_layout(product.operands, product.rows, product.depth, product.left_transposed)),
        right(make_layout(product.right_type(), product.depth, product.columns, product.right_transposed)),
        result(make_layout(product.result, product.rows, product.columns, false)) {
    const bool rounds = tf32 && product.operands == DType::kF32;
    cublasLtMatmulDesc_t raw = nullptr;
    check_cublas(
        cublasLtMatmulDescCreate(&raw, rounds ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F, CUDA_R_32F));
    operation.reset(raw);
    set(CUBLASLT_MATMUL_DESC_TRANSA, product.right_transposed ? CUBLAS_OP_T : CUBLAS_OP_N);
    set(CUBLASLT_MATMUL_DESC_TRANSB, product.left_transposed ? CUBLAS_OP_T : CUBLAS_OP_N);
    set(CUBLASLT_MATMUL_DESC_EPILOGUE, epilogue_of(product));
    if (product.epilogue == MatrixProduct::Epilogue::kGelu) set(CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_LD, product.columns);
    // The forward pass lets the tensor cores keep their own, shorter sums. Gradients are summed in f32.
    if (product.operands == DType::kE4M3) set(CUBLASLT_MATMUL_DESC_FAST_ACCUM, std::int8_t{1});
    // The heuristic looks at the alignment of these addresses, and at nothing behind them. Each call sets the real
    // ones.
    point_to(product, [](int /*operand*/) { return std::uintptr_t{kTensorAlignment}; });
  }

  /// Sets the operands that are attributes, and not arguments of the call.
  void point_to(const MatrixProduct& product, const auto& address_of) const {
    if (product.bias) set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, address_of(MatrixProduct::kBias));
    if (product.epilogue == MatrixProduct::Epilogue::kGelu)
      set(CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_POINTER, address_of(MatrixProduct::kBefore));
    if (!is_fp8(product.operands)) return;
    set(CUBLASLT_MATMUL_DESC_A_SCALE_POINTER, address_of(MatrixProduct::kRightScale));
    set(CUBLASLT_MATMUL_DESC_B_SCALE_POINTER, address_of(MatrixProduct::kLeftScale));
  }

  template <class T>
  void set(cublasLtMatmulDescAttributes_t attribute, T value) const {
    check_cublas(cublasLtMatmulDescSetAttribute(operation.get(), attribute, &value, sizeof(value)));
  }

  Layout left;
  Layout right;
  Layout result;
  Handle<cublasLtMatmulDesc_t, cublasLtMatmulDescDestroy> operation;
};

std::vector<cublasLtMatmulHeuristicResult_t> ask_heuristic(cublasLtHandle_t handle, const Descriptors& of,
                                                           std::uint64_t workspace_bytes) {
  cublasLtMatmulPreference_t raw = nullptr;
  check_cublas(cublasLtMatmulPreferenceCreate(&raw));
  const Handle<cublasLtMatmulPreference_t, cublasLtMatmulPreferenceDestroy> preference(raw);
  const auto prefer = [&](cublasLtMatmulPreferenceAttributes_t attribute, auto value) {
    check_cublas(cublasLtMatmulPreferenceSetAttribute(raw, attribute, &value, sizeof(value)));
  };
  prefer(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, workspace_bytes);
  // The other schemes add a split sum's parts in the result's type.
  prefer(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, std::uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE});

  std::vector<cublasLtMatmulHeuristicResult_t> found(kSuggestions);
  int count = 0;
  const cublasStatus_t status =
      cublasLtMatmulAlgoGetHeuristic(handle, of.operation.get(), of.right.get(), of.left.get(), of.result.get(),
                                     of.result.get(), raw, kSuggestions, found.data(), &count);
  if (status != CUBLAS_STATUS_NOT_SUPPORTED) check_cublas(status);
  found.resize(count);
  std::erase_if(found, [](const auto& suggestion) { return suggestion.state != CUBLAS_STATUS_SUCCESS; });
  return found;
}

template <class T>
T knob_of(const cublasLtMatmulAlgo_t& algorithm, cublasLtMatmulAlgoConfigAttributes_t attribute) {
  T value = 0;
  std::size_t written = 0;
  check_cublas(cublasLtMatmulAlgoConfigGetAttribute(&algorithm, attribute, &value, sizeof(value), &written));
  return value;
}

/// From Hopper on, nearly all fast kernels share one id, and the fault of one must not rule out the rest.
std::string name_of(const cublasLtMatmulAlgo_t& algorithm) {
  return fmt::format("cuBLASLt's algorithm {}.{}.{}.{}.{}", knob_of<std::int32_t>(algorithm, CUBLASLT_ALGO_CONFIG_ID),
                     knob_of<std::uint32_t>(algorithm, CUBLASLT_ALGO_CONFIG_TILE_ID),
                     knob_of<std::uint32_t>(algorithm, CUBLASLT_ALGO_CONFIG_STAGES_ID),
                     knob_of<std::uint32_t>(algorithm, CUBLASLT_ALGO_CONFIG_CUSTOM_OPTION),
                     knob_of<std::uint16_t>(algorithm, CUBLASLT_ALGO_CONFIG_CLUSTER_SHAPE_ID));
}

}  // namespace

std::string to_string(const MatrixProduct& product) {
  constexpr std::array kEpilogues{"", ", ReLU", ", GELU"};
  return fmt::format("{}[{},{}]{} x [{},{}]{}{}{}{} -> {}", to_string(product.operands), product.rows, product.depth,
                     product.left_transposed ? "T" : "", product.depth, product.columns,
                     product.right_transposed ? "T" : "", product.bias ? " + bias" : "",
                     product.addend ? " + addend" : "", kEpilogues.at(static_cast<std::size_t>(product.epilogue)),
                     to_string(product.result));
}

CublasLt::CublasLt(cudaStream_t stream, bool tf32) : stream_(stream), tf32_(tf32) {
  cublasLtHandle_t handle = nullptr;
  check_cublas(cublasLtCreate(&handle));
  handle_.reset(handle);
}

Candidates CublasLt::suggest(const MatrixProduct& product, int64_t workspace_bytes) const {
  const auto descriptors = std::make_shared<const Descriptors>(product, tf32_);
  Candidates candidates;
  for (const auto& suggestion : ask_heuristic(handle_.get(), *descriptors, workspace_bytes)) {
    Engine engine = [=, this, algorithm = suggestion.algo](const Operands& operands) {
      const Descriptors& of = *descriptors;
      const std::vector<void*>& at = operands.tensors;
      of.point_to(product, [&](int operand) { return at[operand]; });
      const float alpha = 1;
      const float beta = product.addend ? 1 : 0;
      check_cublas(cublasLtMatmul(handle_.get(), of.operation.get(), &alpha, at[MatrixProduct::kRight], of.right.get(),
                                  at[MatrixProduct::kLeft], of.left.get(), &beta,
                                  at[product.addend ? MatrixProduct::kAddend : MatrixProduct::kResult], of.result.get(),
                                  at[MatrixProduct::kResult], of.result.get(), &algorithm, operands.workspace,
                                  workspace_bytes, stream_));
    };
    candidates.push_back({name_of(suggestion.algo), [engine = std::move(engine)] { return engine; }});
  }
  return candidates;
}

}  // namespace lockstep::cuda
