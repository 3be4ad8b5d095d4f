// Operations that multiply the matrices in the last two axes, for each sample and head in the first two.

#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>
#include <span>

#include "gpusim/cudnn/operation.h"

namespace gpusim::cudnn {
namespace {

constexpr float kUndefined = std::numeric_limits<float>::quiet_NaN();

int64_t matrix_count(const Tensor& tensor) { return tensor.dims[0] * tensor.dims[1]; }

/// The top left corner of the matrix that belongs to matrix `index` of `batch`. A tensor with fewer heads than `batch`
/// shares each of them among a group.
MatrixView corner(Frame& frame, const Tensor& tensor, const Tensor& batch, int64_t index, int64_t rows,
                  int64_t columns) {
  const int64_t own = index / (batch.dims[1] / tensor.dims[1]);
  return {&frame.read(tensor)[own * tensor.dims[2] * tensor.dims[3]], rows, columns, tensor.dims[3]};
}

/// Copies `part`, whose rows have `columns` elements, into the top left corner of matrix `index` of `whole`.
void put_corner(Floats& whole, const Tensor& tensor, int64_t index, const Floats& part, int64_t columns) {
  for (int64_t row = 0; row * columns < std::ssize(part); ++row) {
    std::copy_n(&part[row * columns], columns, &whole[(index * tensor.dims[2] + row) * tensor.dims[3]]);
  }
}

void require_shape(const Tensor& tensor, const Tensor& batch, int64_t rows, int64_t columns, bool may_group = false) {
  const int64_t heads = may_group && batch.dims[1] % tensor.dims[1] == 0 ? tensor.dims[1] : batch.dims[1];
  require(tensor.dims == Extents{batch.dims[0], heads, rows, columns}, CUDNN_STATUS_BAD_PARAM_SHAPE_MISMATCH,
          "the shapes in a product must agree");
}

/// Turns scores into weights, and returns the logarithm of the sum of their exponentials.
float softmax(std::span<float> row, float scale) {
  for (float& score : row) score *= scale;
  const float greatest = std::ranges::max(row);
  float sum = 0;
  for (float& score : row) {
    score = std::exp(score - greatest);
    sum += score;
  }
  for (float& weight : row) weight /= sum;
  return greatest + std::log(sum);
}

std::optional<Tensor> optional_tensor(const Descriptor& descriptor, AttributeName name) {
  return descriptor.has(name) ? std::optional(Tensor(descriptor.child(name))) : std::nullopt;
}

/// The extent of an axis, which an optional i32[samples, 1, 1, 1] may shorten for each sample.
class Length {
 public:
  Length(const Descriptor& descriptor, AttributeName name, const Tensor& batch, int64_t full)
      : lengths_(optional_tensor(descriptor, name)), heads_(batch.dims[1]), full_(full) {
    require(!lengths_ || (lengths_->type == CUDNN_DATA_INT32 && lengths_->dims == Extents{batch.dims[0], 1, 1, 1}),
            CUDNN_STATUS_BAD_PARAM, "lengths must be one i32 for each sample");
  }

  /// 0 where a length is out of range. The matrix's results then stay undefined.
  int64_t of_matrix(Frame& frame, int64_t index) const {
    const int64_t length = lengths_ ? static_cast<int64_t>(frame.read(*lengths_)[index / heads_]) : full_;
    return length > 0 && length <= full_ ? length : 0;
  }

  void add_to_inputs(Operation& operation) const {
    if (lengths_) operation.inputs.push_back(*lengths_);
  }

 private:
  std::optional<Tensor> lengths_;
  int64_t heads_;
  int64_t full_;
};

}  // namespace

// Beyond a sample's lengths, a virtual result is zero. cuDNN promises nothing there for a stored one, so it gets NaN.
Operation matmul(const Descriptor& descriptor) {
  const Tensor a(descriptor.child(CUDNN_ATTR_OPERATION_MATMUL_ADESC));
  const Tensor b(descriptor.child(CUDNN_ATTR_OPERATION_MATMUL_BDESC));
  const Tensor c(descriptor.child(CUDNN_ATTR_OPERATION_MATMUL_CDESC));
  const Descriptor& settings = descriptor.child(CUDNN_ATTR_OPERATION_MATMUL_DESC);
  require(settings.value<cudnnDataType_t>(CUDNN_ATTR_MATMUL_COMP_TYPE) == CUDNN_DATA_FLOAT,
          CUDNN_STATUS_NOT_SUPPORTED_DATA_TYPE, "a product needs f32 arithmetic");
  require_shape(b, a, a.dims[3], b.dims[3], /*may_group=*/true);
  require_shape(c, a, a.dims[2], b.dims[3]);
  const Length m(descriptor, CUDNN_ATTR_OPERATION_MATMUL_GEMM_M_OVERRIDE_DESC, a, a.dims[2]);
  const Length n(descriptor, CUDNN_ATTR_OPERATION_MATMUL_GEMM_N_OVERRIDE_DESC, a, b.dims[3]);
  const Length k(descriptor, CUDNN_ATTR_OPERATION_MATMUL_GEMM_K_OVERRIDE_DESC, a, a.dims[3]);
  const auto run = [=](Frame& frame) {
    Floats result(c.elements(), c.is_virtual ? 0 : kUndefined);
    for (int64_t i = 0; i < matrix_count(c); ++i) {
      const int64_t rows = m.of_matrix(frame, i);
      const int64_t columns = n.of_matrix(frame, i);
      const int64_t depth = k.of_matrix(frame, i);
      if (rows * columns * depth == 0) continue;
      const MatrixView left = corner(frame, a, a, i, rows, depth);
      put_corner(result, c, i, multiply(left, corner(frame, b, a, i, depth, columns), frame.arithmetic), columns);
    }
    frame.write(c, std::move(result));
  };
  Operation operation{descriptor.kind(), {a, b}, {c}, run};
  for (const Length& length : {m, n, k}) length.add_to_inputs(operation);
  return operation;
}

Operation attention(const Descriptor& descriptor) {
  const Tensor q(descriptor.child(CUDNN_ATTR_OPERATION_SDPA_FWD_QDESC));
  const Tensor k(descriptor.child(CUDNN_ATTR_OPERATION_SDPA_FWD_KDESC));
  const Tensor v(descriptor.child(CUDNN_ATTR_OPERATION_SDPA_FWD_VDESC));
  const Tensor o(descriptor.child(CUDNN_ATTR_OPERATION_SDPA_FWD_ODESC));
  const std::optional<Tensor> scale = optional_tensor(descriptor, CUDNN_ATTR_OPERATION_SDPA_FWD_SCALEDESC);
  const std::optional<Tensor> statistics = optional_tensor(descriptor, CUDNN_ATTR_OPERATION_SDPA_FWD_STATSDESC);
  require_shape(k, q, k.dims[2], q.dims[3], /*may_group=*/true);
  require_shape(v, q, k.dims[2], v.dims[3], /*may_group=*/true);
  require_shape(o, q, q.dims[2], v.dims[3]);
  if (statistics) require_shape(*statistics, q, q.dims[2], 1);
  const Length query_length(descriptor, CUDNN_ATTR_OPERATION_SDPA_FWD_SEQ_LEN_QDESC, q, q.dims[2]);
  const Length key_length(descriptor, CUDNN_ATTR_OPERATION_SDPA_FWD_SEQ_LEN_KVDESC, q, k.dims[2]);

  const auto run = [=](Frame& frame) {
    const float factor = scale ? frame.read(*scale).front() : 1;
    Floats result(o.elements(), kUndefined);
    Floats log_sums(matrix_count(q) * q.dims[2], kUndefined);
    for (int64_t i = 0; i < matrix_count(q); ++i) {
      const int64_t queries = query_length.of_matrix(frame, i);
      const int64_t keys = key_length.of_matrix(frame, i);
      if (queries * keys == 0) continue;
      const MatrixView keys_by_column = corner(frame, k, q, i, keys, k.dims[3]).transposed();
      Floats weights = multiply(corner(frame, q, q, i, queries, q.dims[3]), keys_by_column, frame.arithmetic);
      for (int64_t row = 0; row < queries; ++row) {
        log_sums[i * q.dims[2] + row] = softmax(std::span(weights).subspan(row * keys, keys), factor);
      }
      const MatrixView values = corner(frame, v, q, i, keys, v.dims[3]);
      put_corner(result, o, i, multiply({weights.data(), queries, keys}, values, frame.arithmetic), v.dims[3]);
    }
    frame.write(o, std::move(result));
    if (statistics) frame.write(*statistics, std::move(log_sums));
  };
  Operation operation{descriptor.kind(), {q, k, v}, {o}, run};
  for (const Length& length : {query_length, key_length}) length.add_to_inputs(operation);
  if (scale) operation.inputs.push_back(*scale);
  if (statistics) operation.outputs.push_back(*statistics);
  return operation;
}

}  // namespace gpusim::cudnn
