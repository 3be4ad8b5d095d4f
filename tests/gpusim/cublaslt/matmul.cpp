#include "gpusim/cublaslt/matmul.h"

#include <string>

#include "gpusim/cublaslt/refusal.h"
#include "gpusim/device.h"
#include "gpusim/settings.h"

namespace gpusim::cublaslt {
namespace {

constexpr std::uint32_t kVectorBytes = 16;
constexpr std::uint32_t kWorkspaceAlignment = 256;

bool has_gelu(const Problem& problem) { return problem.description.epilogue == CUBLASLT_EPILOGUE_GELU_AUX_BIAS; }
bool has_relu(const Problem& problem) { return problem.description.epilogue == CUBLASLT_EPILOGUE_RELU_BIAS; }
bool has_bias(const Problem& problem) {
  return problem.description.epilogue == CUBLASLT_EPILOGUE_BIAS || has_relu(problem) || has_gelu(problem);
}

float activate(const Problem& problem, float x) {
  if (has_relu(problem)) return std::fmax(x, 0.0F);
  return has_gelu(problem) ? x / 2 * (1 + std::tanh(0.7978845608F * (x + 0.044715F * x * x * x))) : x;
}

void check_fp8(const Problem& problem) {
  const auto& [description, a, b, c, d] = problem;
  require(compute_capability() >= 89, kUnsupported, "fp8 needs compute capability 8.9");
  require(is_fp8(b.format) && (a.format == Format::kE4M3 || b.format == Format::kE4M3) && !is_fp8(d.format),
          kUnsupported, "both factors must be fp8, one of them E4M3, and an fp8 result is not simulated");
  require(description.operation_a == CUBLAS_OP_T && description.operation_b == CUBLAS_OP_N, kUnsupported,
          "in fp8, A must be transposed and B must not");
  for (const Layout& layout : {a, b, d})
    require(layout.leading_dimension * size_of(layout.format) % kVectorBytes == 0, kUnsupported,
            "in fp8, columns must be aligned to 16 bytes");
  require(!has_bias(problem) || d.format != Format::kF32, kUnsupported, "in fp8, an f32 result takes its bias in bf16");
}

/// op(matrix), over elements that lie column by column without gaps.
MatrixView view(const Layout& layout, std::int32_t operation, const float* elements = nullptr) {
  const MatrixView transposed{elements, layout.columns, layout.rows};
  return operation == CUBLAS_OP_N ? transposed.transposed() : transposed;
}

void check_problem(const Problem& problem) {
  const auto& [description, a, b, c, d] = problem;
  const MatrixView left = view(a, description.operation_a);
  const MatrixView right = view(b, description.operation_b);
  require(left.columns == right.rows && left.rows == d.rows && right.columns == d.columns, kInvalid,
          "op(A), op(B) and D must be m x k, k x n and m x n");
  require(c.rows == d.rows && c.columns == d.columns && c.format == d.format, kInvalid,
          "C must have the shape and the type of D");
  for (const Layout& layout : {a, b, c, d}) {
    require(layout.leading_dimension >= layout.rows, kInvalid, "a leading dimension must cover a column");
  }
  if (is_fp8(a.format)) {
    check_fp8(problem);
  } else {
    require(a.format == b.format && (d.format == a.format || d.format == Format::kF32), kUnsupported,
            "A and B must have one type, and D that type or f32");
    require(description.scale_a == nullptr && description.scale_b == nullptr, kInvalid, "only fp8 has scales");
  }
  require(!has_gelu(problem) ||
              (description.auxiliary_leading_dimension >= d.rows && description.auxiliary_leading_dimension % 8 == 0),
          kInvalid, "a GELU's input needs a leading dimension that covers a column and is a multiple of 8");
  require(a.format != Format::kBF16 || compute_capability() >= 80, kUnsupported, "bf16 needs compute capability 8.0");
  require(description.epilogue == CUBLASLT_EPILOGUE_DEFAULT || has_bias(problem), kUnsupported,
          "this epilogue is not simulated");
}

void check_matrix(const std::string& name, const void* address, const Layout& layout, std::uint32_t alignment) {
  require(is_device_range(address, layout.bytes()), kInvalid, name + " must lie in device memory");
  require(is_aligned(address, alignment) && is_aligned(address, size_of(layout.format)), kUnsupported,
          name + " must be aligned as the algorithm expects");
}

void check_arguments(const Problem& problem, const Algorithm& algorithm, const Arguments& arguments) {
  check_matrix("A", arguments.a, problem.a, algorithm.alignment);
  check_matrix("B", arguments.b, problem.b, algorithm.alignment);
  check_matrix("D", arguments.d, problem.d, algorithm.alignment);
  if (arguments.beta != 0) check_matrix("C", arguments.c, problem.c, algorithm.alignment);
  require(arguments.c != arguments.d || problem.c == problem.d, kInvalid, "in place, C must have the layout of D");
  if (has_bias(problem)) {
    const Layout column{problem.d.format, problem.d.rows, 1, problem.d.rows};
    check_matrix("the bias", problem.description.bias, column, algorithm.alignment);
  }
  const Description& description = problem.description;
  if (has_gelu(problem)) {
    const Layout before{problem.d.format, problem.d.rows, problem.d.columns, description.auxiliary_leading_dimension};
    check_matrix("a GELU's input", description.auxiliary, before, algorithm.alignment);
  }
  for (const float* scale : {description.scale_a, description.scale_b})
    require(scale == nullptr || is_device_range(scale, sizeof(float)), kInvalid, "a scale must lie in device memory");
  require(arguments.workspace_bytes >= algorithm.workspace_bytes, kInvalid,
          "the workspace must be as large as the algorithm needs");
  if (arguments.workspace_bytes == 0) return;
  require(is_device_range(arguments.workspace, arguments.workspace_bytes) &&
              is_aligned(arguments.workspace, kWorkspaceAlignment),
          kInvalid, "the workspace must lie in device memory, aligned to 256 bytes");
}

Arithmetic arithmetic_of(const Problem& problem, const Algorithm& algorithm) {
  const bool tf32 = problem.description.compute_type == CUBLAS_COMPUTE_32F_FAST_TF32 && compute_capability() >= 80;
  const bool sums_in_output_type = algorithm.reduction == CUBLASLT_REDUCTION_SCHEME_INPLACE ||
                                   algorithm.reduction == CUBLASLT_REDUCTION_SCHEME_OUTPUT_TYPE;
  return {.operands = tf32 ? Format::kTF32 : Format::kF32,
          .partial_sums = sums_in_output_type ? problem.d.format : Format::kF32,
          .wrong = is_planted("GPUSIM_WRONG_WORK", name_of(algorithm))};
}

Floats load_matrix(const Layout& layout, const void* address) {
  Floats elements(layout.rows * layout.columns);
  for (int64_t column = 0; column < layout.columns; ++column) {
    for (int64_t row = 0; row < layout.rows; ++row) {
      elements[column * layout.rows + row] = load(layout.format, address, column * layout.leading_dimension + row);
    }
  }
  return elements;
}

// The workspace and D are scribbled over while the inputs are still unread, so that any overlap spoils the result.
void compute(const Problem& problem, const Algorithm& algorithm, const Arguments& arguments) {
  const auto& [description, a, b, c, d] = problem;
  scribble(arguments.workspace, algorithm.workspace_bytes);
  const Floats addend = arguments.beta == 0 ? Floats(d.rows * d.columns) : load_matrix(c, arguments.c);
  for (int64_t column = 0; column < d.columns; ++column) {
    const int64_t size = size_of(d.format);
    scribble(static_cast<std::byte*>(arguments.d) + column * d.leading_dimension * size, d.rows * size);
  }
  const Floats left = load_matrix(a, arguments.a);
  const Floats right = load_matrix(b, arguments.b);
  const Floats bias = has_bias(problem) ? load_matrix({d.format, d.rows, 1, d.rows}, description.bias) : Floats(d.rows);
  const Floats product = multiply(view(a, description.operation_a, left.data()),
                                  view(b, description.operation_b, right.data()), arithmetic_of(problem, algorithm));
  float alpha = arguments.alpha;
  for (const float* scale : {description.scale_a, description.scale_b}) alpha *= scale != nullptr ? *scale : 1;
  for (int64_t column = 0; column < d.columns; ++column) {
    for (int64_t row = 0; row < d.rows; ++row) {
      const float sum =
          alpha * product[row * d.columns + column] + arguments.beta * addend[column * d.rows + row] + bias[row];
      if (has_gelu(problem))
        store(d.format, description.auxiliary, column * description.auxiliary_leading_dimension + row, sum);
      store(d.format, arguments.d, column * d.leading_dimension + row, activate(problem, sum));
    }
  }
  static int products = 0;
  if (d.rows == number_setting("GPUSIM_FLIPPING_ROWS", 0) && ++products % 10 == 0) {
    static_cast<std::byte*>(arguments.d)[(d.rows - 1) * size_of(d.format) + 1] ^= std::byte{16};
  }
  scribble(arguments.workspace, algorithm.workspace_bytes);
}

}  // namespace

std::string name_of(const Algorithm& algorithm) {
  return "cublasLtMatmul, reduction " + std::to_string(algorithm.reduction) + ", alignment " +
         std::to_string(algorithm.alignment);
}

std::vector<Algorithm> algorithms_for(const Problem& problem) {
  check_problem(problem);
  constexpr std::uint64_t kPieces = 2;
  constexpr std::uint64_t kCounterBytes = 256;
  const std::uint64_t elements = problem.d.rows * problem.d.columns;
  return {
      {CUBLASLT_REDUCTION_SCHEME_OUTPUT_TYPE, kVectorBytes, kPieces * elements * size_of(problem.d.format)},
      {CUBLASLT_REDUCTION_SCHEME_INPLACE, kVectorBytes, kCounterBytes},
      {CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE, kVectorBytes, kPieces * elements * sizeof(float)},
      {CUBLASLT_REDUCTION_SCHEME_NONE, kVectorBytes},
      {},
  };
}

void enqueue_matmul(cudaStream_t stream, const Problem& problem, const Algorithm& algorithm,
                    const Arguments& arguments) {
  check_problem(problem);
  check_arguments(problem, algorithm, arguments);
  enqueue(stream, name_of(algorithm), [=] { compute(problem, algorithm, arguments); });
}

}  // namespace gpusim::cublaslt
