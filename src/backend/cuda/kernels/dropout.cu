#include "backend/cuda/kernels/dropout.cuh"
#include "backend/cuda/kernels/threads.cuh"

namespace lockstep::cuda {

using ops::Dropout;

namespace {

template <class T, int N>
KERNEL dropout(DropoutRule rule, RandomStream random, int64_t elements, int64_t sample_size, int64_t first_element,
               const int64_t* positions, const T* x, const T* addend, T* y) {
  in_batches<2>(
      packs_of_thread<N>(elements),
      [&](int64_t at) {
        return std::array{load<N>(x + at), load_or_zero<N>(addend, at)};
      },
      [&](int64_t at, const auto& operands) {
        const int64_t element = first_element + at % sample_size;
        const RandomBits bits = random.draw(positions[at / sample_size], element / DropoutRule::kPerDraw);
        const int first = N == DropoutRule::kPerDraw ? 0 : static_cast<int>(element % DropoutRule::kPerDraw);
        store<N>(y + at, [&](int i) { return operands[0][i] * rule.factor(bits, first + i) + operands[1][i]; });
      });
}

template <class T, int N>
KERNEL scale_samples(bool relu, int64_t elements, int64_t sample_size, const float* factors, const T* x,
                     const T* residual, T* y) {
  in_batches<2>(
      packs_of_thread<N>(elements),
      [&](int64_t at) {
        return std::array{load<N>(x + at), load_or_zero<N>(residual, at)};
      },
      [&](int64_t at, const auto& operands) {
        const float factor = factors[at / sample_size];
        store<N>(y + at, [&](int i) {
          const float sum = operands[0][i] * factor + operands[1][i];
          return relu && sum < 0 ? 0 : sum;
        });
      });
}

__global__ void write_seed(RandomStream random, const int64_t* positions, int64_t piece, int64_t* seed,
                           int64_t* offset) {
  const RandomBits bits = random.draw(positions[0], piece);
  *seed = static_cast<int64_t>(std::uint64_t{bits.word[0]} << 31U ^ bits.word[1]);
  *offset = 0;
}

}  // namespace

template <>
void enqueue(const Dropout& op, const Launch& launch, cudaStream_t stream) {
  const Tensor& x = launch.inputs[Dropout::kX];
  const int64_t sample_size = x.elements() / x.shape()[0];
  with_packs(x, sample_size, [&]<class T, int N>(Packing<T, N>) {
    start(dropout<T, N>, grid_for_packs(x.elements() / N), stream, DropoutRule(op.rate), op.random, x.elements(),
          sample_size, op.first, launch.in<int64_t>(Dropout::kPositions), launch.in<T>(Dropout::kX),
          launch.in<T>(Dropout::kAddend), launch.out<T>(Dropout::kY));
  });
}

template <>
void enqueue(const ops::ScaleSamples& op, const Launch& launch, cudaStream_t stream) {
  using Self = ops::ScaleSamples;
  const Tensor& x = launch.inputs[Self::kX];
  const int64_t sample_size = x.elements() / x.shape()[0];
  with_packs(x, sample_size, [&]<class T, int N>(Packing<T, N>) {
    start(scale_samples<T, N>, grid_for_packs(x.elements() / N), stream, op.relu, x.elements(), sample_size,
          launch.in<float>(Self::kFactors), launch.in<T>(Self::kX), launch.in<T>(Self::kResidual),
          launch.out<T>(Self::kY));
  });
}

void seed_attention_dropout(RandomStream random, const int64_t* positions, int64_t piece, int64_t* seed,
                            int64_t* offset, cudaStream_t stream) {
  start(write_seed, {.threads = 1}, stream, random, positions, piece, seed, offset);
}

}  // namespace lockstep::cuda
