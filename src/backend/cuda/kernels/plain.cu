#include "backend/cuda/kernels/threads.cuh"
#include "backend/cuda/plain_kernels.h"
#include "lockstep/formulas/activation.h"
#include "lockstep/portable/elements.h"

namespace lockstep::cuda {
namespace {

using Role = ConvolutionLayout::Role;
using AnyFloats = portable::Floats;

struct Place {
  int64_t row;
  int64_t column;
};

/// Engines go wrong at the ends of their tiles, so one sample in 16 is in the first row, and one in the last; and
/// likewise for the columns.
__device__ Place place_of_sample(int64_t sample, int64_t rows, int64_t columns) {
  const RandomBits bits = RandomStream{}.draw(0, sample);
  const auto pick = [](int64_t turn, std::uint32_t high, std::uint32_t low, int64_t count) -> int64_t {
    if (turn == 0) return 0;
    return turn == 1 ? count - 1 : static_cast<int64_t>((std::uint64_t{high} << 32U | low) % count);
  };
  return {pick(sample % 16, bits.word[0], bits.word[1], rows),
          pick(sample / 16 % 16, bits.word[2], bits.word[3], columns)};
}

/// The sum at a place is first(place) plus term(place, k) for each k below `depth`. finish() writes what follows from
/// it.
struct ProductTerms {
  ProductTerms(const MatrixProduct& product, const std::vector<void*>& operands)
      : product(product),
        rows(product.rows),
        columns(product.columns),
        depth(product.depth),
        left(operands[MatrixProduct::kLeft], product.operands),
        right(operands[MatrixProduct::kRight], product.right_type()),
        bias(operands[MatrixProduct::kBias], product.result),
        addend(operands[MatrixProduct::kAddend], product.result),
        result(operands[MatrixProduct::kResult], product.result),
        before(operands[MatrixProduct::kBefore], product.result),
        left_scale(static_cast<const float*>(operands[MatrixProduct::kLeftScale])),
        right_scale(static_cast<const float*>(operands[MatrixProduct::kRightScale])) {}

  __device__ float first(Place at) const {
    return (product.bias ? bias[at.column] : 0) + (product.addend ? addend[at.row * columns + at.column] : 0);
  }

  __device__ float term(Place at, int64_t k) const {
    const float plain = left[product.left_transposed ? k * rows + at.row : at.row * depth + k] *
                        right[product.right_transposed ? at.column * depth + k : k * columns + at.column];
    return left_scale != nullptr ? plain * *left_scale * *right_scale : plain;
  }

  __device__ void finish(int64_t at, float sum) const {
    using Epilogue = MatrixProduct::Epilogue;
    if (product.epilogue == Epilogue::kGelu) before.set(at, sum);
    result.set(at, product.epilogue == Epilogue::kGelu   ? formulas::gelu<Math>(sum)
                   : product.epilogue == Epilogue::kRelu ? formulas::relu(sum)
                                                         : sum);
  }

  MatrixProduct product;
  int64_t rows;
  int64_t columns;
  int64_t depth;
  AnyFloats left;
  AnyFloats right;
  AnyFloats bias;
  AnyFloats addend;
  AnyFloats result;
  AnyFloats before;
  const float* left_scale;
  const float* right_scale;
};

/// The terms of a convolution's x [N, H, W, in], weight [out, size, size, in] or y [N, H', W', out], each seen as a
/// matrix.
struct ConvolutionTerms {
  ConvolutionTerms(const ConvolutionLayout& layout, const std::vector<void*>& operands)
      : rows(layout.operands[layout.result].type.shape.rows()),
        columns(layout.operands[layout.result].type.shape.back()),
        depth(layout.depth()),
        role(layout.result),
        window(layout.window),
        x(layout.operands[Role::kX].type.shape),
        y(layout.operands[Role::kY].type.shape),
        left(operands[layout.left()], layout.operands[layout.left()].type.dtype),
        right(operands[layout.right()], layout.operands[layout.right()].type.dtype),
        result(operands[layout.result], layout.operands[layout.result].type.dtype) {}

  __device__ float first(Place /*at*/) const { return 0; }
  __device__ void finish(int64_t at, float sum) const { result.set(at, sum); }

  __device__ float term(Place at, int64_t k) const {
    const int taps = window.size * window.size;
    if (role == Role::kY) {
      const int64_t pixel = pixel_of_x(at.row, static_cast<int>(k / x.channels));
      return pixel < 0 ? 0 : product(pixel * x.channels + k % x.channels, at.column * depth + k);
    }
    if (role == Role::kX) {
      const auto tap = static_cast<int>(k / y.channels);
      const int64_t out = k % y.channels;
      const int64_t pixel = pixel_of_y(at.row, tap);
      return pixel < 0 ? 0 : product(pixel * y.channels + out, (out * taps + tap) * x.channels + at.column);
    }
    const int64_t pixel = pixel_of_x(k, static_cast<int>(at.row % taps));
    return pixel < 0 ? 0 : product(k * y.channels + at.row / taps, pixel * x.channels + at.column);
  }

  __device__ float product(int64_t in_left, int64_t in_right) const { return left[in_left] * right[in_right]; }

  /// The pixel of x that a pixel of y sees through a tap of the window, or -1 in the padding.
  __device__ int64_t pixel_of_x(int64_t pixel, int tap) const {
    const int64_t row = pixel / y.width % y.height * window.stride - window.padding + tap / window.size;
    const int64_t column = pixel % y.width * window.stride - window.padding + tap % window.size;
    return x.pixel(pixel / y.width / y.height, row, column);
  }

  /// The pixel of y that sees a pixel of x through a tap, or -1 if none does.
  __device__ int64_t pixel_of_y(int64_t pixel, int tap) const {
    const int64_t down = pixel / x.width % x.height + window.padding - tap / window.size;
    const int64_t across = pixel % x.width + window.padding - tap % window.size;
    if (down % window.stride != 0 || across % window.stride != 0) return -1;
    return y.pixel(pixel / x.width / x.height, down / window.stride, across / window.stride);
  }

  struct Images {
    explicit Images(const Shape& shape) : height(shape[1]), width(shape[2]), channels(shape[3]) {}

    __device__ int64_t pixel(int64_t sample, int64_t row, int64_t column) const {
      const bool inside = row >= 0 && row < height && column >= 0 && column < width;
      return inside ? (sample * height + row) * width + column : -1;
    }

    int64_t height;
    int64_t width;
    int64_t channels;
  };

  int64_t rows;
  int64_t columns;
  int64_t depth;
  Role role;
  ops::Window window;
  Images x;
  Images y;
  AnyFloats left;
  AnyFloats right;
  AnyFloats result;
};

template <class Terms>
__device__ __forceinline__ float sum_part(const Terms& terms, Place at, int64_t part) {
  float sum = part == 0 ? terms.first(at) : 0;
  const int64_t end = std::min(terms.depth, (part + 1) * kTermsOfAPart);
  for (int64_t k = part * kTermsOfAPart; k < end; ++k) sum += terms.term(at, k);
  return sum;
}

template <class Terms>
KERNEL sum_all(Terms terms) {
  const Stride share = packs_of_thread<1>(terms.rows * terms.columns);
  for (int64_t at = share.first; at < share.end; at += share.stride) {
    float sum = 0;
    for (int64_t part = 0; part * kTermsOfAPart < terms.depth; ++part) {
      sum += sum_part(terms, {at / terms.columns, at % terms.columns}, part);
    }
    terms.finish(at, sum);
  }
}

template <class Terms>
KERNEL sum_parts_of_samples(Terms terms, int64_t parts_of_a_sample, float* parts) {
  const int64_t at = packs_of_thread<1>(0).first;
  const Place place = place_of_sample(at / parts_of_a_sample, terms.rows, terms.columns);
  parts[at] = sum_part(terms, place, at % parts_of_a_sample);
}

KERNEL gather(int64_t rows, int64_t columns, AnyFloats result, float* samples) {
  const int64_t sample = packs_of_thread<1>(0).first;
  const Place place = place_of_sample(sample, rows, columns);
  samples[sample] = result[place.row * columns + place.column];
}

KERNEL draw(int64_t elements, int most, float unit, RandomStream random, AnyFloats tensor) {
  const Stride share = packs_of_thread<1>(elements);
  for (int64_t at = share.first; at < share.end; at += share.stride) {
    const int units = static_cast<int>(random.draw(0, at).word[0] % (2 * most + 1)) - most;
    tensor.set(at, static_cast<float>(units) * unit);
  }
}

template <class Terms>
void start_all(const Terms& terms, cudaStream_t stream) {
  start(sum_all<Terms>, grid_for_packs(kBatch * terms.rows * terms.columns), stream, terms);
}

static_assert(kSamples % kThreads == 0, "every thread has a sample");

template <class Terms>
void start_samples(const Terms& terms, float* parts, cudaStream_t stream) {
  const int64_t count = ceil_div(terms.depth, kTermsOfAPart);
  start(sum_parts_of_samples<Terms>, {count * kSamples / kThreads}, stream, terms, count, parts);
}

}  // namespace

void enqueue_plainly(const MatrixProduct& product, const std::vector<void*>& operands, cudaStream_t stream) {
  start_all(ProductTerms(product, operands), stream);
}

void enqueue_plainly(const ConvolutionLayout& layout, const std::vector<void*>& operands, cudaStream_t stream) {
  start_all(ConvolutionTerms(layout, operands), stream);
}

void sum_samples(const MatrixProduct& product, const std::vector<void*>& operands, float* parts, cudaStream_t stream) {
  start_samples(ProductTerms(product, operands), parts, stream);
}

void sum_samples(const ConvolutionLayout& layout, const std::vector<void*>& operands, float* parts,
                 cudaStream_t stream) {
  start_samples(ConvolutionTerms(layout, operands), parts, stream);
}

void gather_samples(const Tensor& result, float* samples, cudaStream_t stream) {
  start(gather, {kSamples / kThreads}, stream, result.shape().rows(), result.shape().back(), AnyFloats(result),
        samples);
}

void fill_randomly(const Tensor& tensor, int most, float unit, RandomStream random, cudaStream_t stream) {
  start(draw, grid_for_packs(tensor.elements()), stream, tensor.elements(), most, unit, random, AnyFloats(tensor));
}

}  // namespace lockstep::cuda
