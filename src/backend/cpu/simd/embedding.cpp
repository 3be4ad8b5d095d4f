#include "backend/cpu/simd/loops.h"

namespace lockstep::cpu {

using ops::Embedding, ops::EmbeddingGrad, ops::Iota;

template <>
void run<kIsa>(const Embedding& /*op*/, const Launch& launch) {
  const Tensor& output = launch.outputs[Embedding::kY];
  const int64_t width = output.shape().back();
  const auto* ids = launch.in<std::int32_t>(Embedding::kIds);
  with_element_type(output, [&]<class T>(T) {
    const T* table = launch.in<T>(Embedding::kTable);
    const T* addend = launch.in<T>(Embedding::kAddend);
    T* y = launch.out<T>(Embedding::kY);
    parallel_rows(output.shape().rows(), width, [=](int64_t row) {
      for_each_pack(0, width, [&](auto pack) {
        const Vec value = ids[row] < 0 ? Vec{} : pack.load(table + ids[row] * width);
        pack.store(y + row * width, addend != nullptr ? value + pack.load(addend + row * width) : value);
      });
    });
  });
}

template <>
void run<kIsa>(const EmbeddingGrad& op, const Launch& launch) {
  constexpr int64_t kColumnsPerBlock = 64;
  const Tensor& gradient = launch.inputs[EmbeddingGrad::kDy];
  const int64_t width = gradient.shape().back();
  const int64_t rows = gradient.shape().rows();
  const auto* ids = launch.in<std::int32_t>(EmbeddingGrad::kIds);
  auto* dtable = launch.out<float>(EmbeddingGrad::kDtable);

  if (const auto* addend = launch.in<float>(EmbeddingGrad::kAddend); addend != dtable) {
    parallel_packs(op.table_rows * width,
                   [=](auto pack) { pack.store(dtable, addend != nullptr ? pack.load(addend) : Vec{}); });
  }
  with_element_type(gradient, [&]<class T>(T) {
    // Threads share out columns, not rows: an id may occur many times, and each sum needs a single writer.
    const T* dy = launch.in<T>(EmbeddingGrad::kDy);
    parallel_blocks(width, kColumnsPerBlock, [=](int64_t begin, int64_t end) {
      for (int64_t row = 0; row < rows; ++row) {
        if (ids[row] < 0) continue;
        float* sum = dtable + ids[row] * width;
        for_each_pack(begin, end, [&](auto pack) { pack.store(sum, pack.load(sum) + pack.load(dy + row * width)); });
      }
    });
  });
}

template <>
void run<kIsa>(const Iota& op, const Launch& launch) {
  const int64_t width = op.shape.back();
  auto* y = launch.out<std::int32_t>(Iota::kY);
  parallel_rows(op.shape.rows(), width, [=](int64_t row) {
    for (std::int32_t column = 0; column < width; ++column) y[row * width + column] = column;
  });
}

}  // namespace lockstep::cpu
