// Operations that multiply the matrices in the last two axes, for each sample and head in the first two.

#include <algorithm>
#include <cmath>
#include <optional>
#include <span>

#include "gpusim/cudnn/operation.h"

namespace gpusim::cudnn {
namespace {

int64_t matrix_count(const Tensor& tensor) { return tensor.dims[0] * tensor.dims[1]; }

MatrixView matrix(Frame& frame, const Tensor& tensor, int64_t index) {
  return {&frame.read(tensor)[index * tensor.dims[2] * tensor.dims[3]], tensor.dims[2], tensor.dims[3]};
}

void require_shape(const Tensor& tensor, const Tensor& batch, int64_t rows, int64_t columns) {
  require(tensor.dims == Extents{batch.dims[0], batch.dims[1], rows, columns}, CUDNN_STATUS_BAD_PARAM_SHAPE_MISMATCH,
          "the shapes in a product must agree");
}

void append(Floats& whole, const Floats& part) { whole.insert(whole.end(), part.begin(), part.end()); }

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

}  // namespace

Operation matmul(const Descriptor& descriptor) {
  const Tensor a(descriptor.child(CUDNN_ATTR_OPERATION_MATMUL_ADESC));
  const Tensor b(descriptor.child(CUDNN_ATTR_OPERATION_MATMUL_BDESC));
  const Tensor c(descriptor.child(CUDNN_ATTR_OPERATION_MATMUL_CDESC));
  const Descriptor& settings = descriptor.child(CUDNN_ATTR_OPERATION_MATMUL_DESC);
  require(settings.value<cudnnDataType_t>(CUDNN_ATTR_MATMUL_COMP_TYPE) == CUDNN_DATA_FLOAT,
          CUDNN_STATUS_NOT_SUPPORTED_DATA_TYPE, "a product needs f32 arithmetic");
  require_shape(b, a, a.dims[3], b.dims[3]);
  require_shape(c, a, a.dims[2], b.dims[3]);
  const auto run = [=](Frame& frame) {
    Floats result;
    for (int64_t i = 0; i < matrix_count(c); ++i) {
      append(result, multiply(matrix(frame, a, i), matrix(frame, b, i), frame.arithmetic));
    }
    frame.write(c, std::move(result));
  };
  return {descriptor.kind(), {a, b}, {c}, run};
}

Operation attention(const Descriptor& descriptor) {
  const Tensor q(descriptor.child(CUDNN_ATTR_OPERATION_SDPA_FWD_QDESC));
  const Tensor k(descriptor.child(CUDNN_ATTR_OPERATION_SDPA_FWD_KDESC));
  const Tensor v(descriptor.child(CUDNN_ATTR_OPERATION_SDPA_FWD_VDESC));
  const Tensor o(descriptor.child(CUDNN_ATTR_OPERATION_SDPA_FWD_ODESC));
  const std::optional<Tensor> scale = optional_tensor(descriptor, CUDNN_ATTR_OPERATION_SDPA_FWD_SCALEDESC);
  const std::optional<Tensor> statistics = optional_tensor(descriptor, CUDNN_ATTR_OPERATION_SDPA_FWD_STATSDESC);
  const int64_t queries = q.dims[2];
  const int64_t keys = k.dims[2];
  require_shape(k, q, keys, q.dims[3]);
  require_shape(v, q, keys, v.dims[3]);
  require_shape(o, q, queries, v.dims[3]);
  if (statistics) require_shape(*statistics, q, queries, 1);

  const auto run = [=](Frame& frame) {
    const float factor = scale ? frame.read(*scale).front() : 1;
    Floats result;
    Floats log_sums;
    for (int64_t i = 0; i < matrix_count(q); ++i) {
      Floats weights = multiply(matrix(frame, q, i), matrix(frame, k, i).transposed(), frame.arithmetic);
      for (int64_t row = 0; row < queries; ++row) {
        log_sums.push_back(softmax(std::span(weights).subspan(row * keys, keys), factor));
      }
      append(result, multiply({weights.data(), queries, keys}, matrix(frame, v, i), frame.arithmetic));
    }
    frame.write(o, std::move(result));
    if (statistics) frame.write(*statistics, std::move(log_sums));
  };
  Operation operation{descriptor.kind(), {q, k, v}, {o}, run};
  if (scale) operation.inputs.push_back(*scale);
  if (statistics) operation.outputs.push_back(*statistics);
  return operation;
}

}  // namespace gpusim::cudnn
