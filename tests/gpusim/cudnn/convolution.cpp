// Two-dimensional convolution, as products of the filters with each image's patches.

#include <algorithm>
#include <functional>

#include "gpusim/cudnn/operation.h"

namespace gpusim::cudnn {
namespace {

constexpr int64_t kPadding = -1;

/// x is [N, C, H, W], w is [K, C, R, S] and y is [N, K, P, Q], whatever their strides.
class Convolution {
 public:
  Convolution(const Descriptor& operation, AttributeName settings, AttributeName x_name, AttributeName w_name,
              AttributeName y_name)
      : x(operation.child(x_name)), w(operation.child(w_name)), y(operation.child(y_name)) {
    const Descriptor& window = operation.child(settings);
    require(window.value<int64_t>(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS) == 2 &&
                window.value<cudnnConvolutionMode_t>(CUDNN_ATTR_CONVOLUTION_CONV_MODE) == CUDNN_CROSS_CORRELATION &&
                window.value<cudnnDataType_t>(CUDNN_ATTR_CONVOLUTION_COMP_TYPE) == CUDNN_DATA_FLOAT,
            CUDNN_STATUS_NOT_SUPPORTED, "only cross-correlation over two axes in f32 arithmetic is simulated");
    require(x.dims[0] == y.dims[0] && x.dims[1] == w.dims[1] && w.dims[0] == y.dims[1],
            CUDNN_STATUS_BAD_PARAM_SHAPE_MISMATCH, "x, w and y must agree on samples and channels");
    for (int axis = 0; axis < 2; ++axis) {
      const auto setting = [&](AttributeName name) { return window.values<int64_t>(name).at(axis); };
      stride_[axis] = setting(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES);
      dilation_[axis] = setting(CUDNN_ATTR_CONVOLUTION_DILATIONS);
      padding_[axis] = setting(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS);
      const int64_t padded = padding_[axis] + x.dims[2 + axis] + setting(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS);
      const int64_t reach = (w.dims[2 + axis] - 1) * dilation_[axis] + 1;
      require(stride_[axis] > 0 && padded >= reach && y.dims[2 + axis] == (padded - reach) / stride_[axis] + 1,
              CUDNN_STATUS_BAD_PARAM_SHAPE_MISMATCH, "y must have one pixel for each place of the window");
    }
  }

  void forward(Frame& frame) const {
    const std::vector<int64_t> taps = patch_taps();
    Floats result;
    for (int64_t sample = 0; sample < x.dims[0]; ++sample) {
      const Floats patches = patches_of(frame, sample, taps);
      const Floats image = multiply(filters(frame), {patches.data(), patch_size(), pixels()}, frame.arithmetic);
      result.insert(result.end(), image.begin(), image.end());
    }
    frame.write(y, std::move(result));
  }

  void data_gradient(Frame& frame) const {
    const std::vector<int64_t> taps = patch_taps();
    Floats result(x.elements());
    for (int64_t sample = 0; sample < x.dims[0]; ++sample) {
      const Floats patches = multiply(filters(frame).transposed(), y_image(frame, sample), frame.arithmetic);
      float* image = &result[sample * x.elements() / x.dims[0]];
      for (std::size_t i = 0; i < taps.size(); ++i) {
        if (taps[i] != kPadding) image[taps[i]] += patches[i];
      }
    }
    frame.write(x, std::move(result));
  }

  void weight_gradient(Frame& frame) const {
    const std::vector<int64_t> taps = patch_taps();
    Floats result(w.elements());
    for (int64_t sample = 0; sample < x.dims[0]; ++sample) {
      const Floats patches = patches_of(frame, sample, taps);
      const MatrixView by_pixel = MatrixView{patches.data(), patch_size(), pixels()}.transposed();
      const Floats term = multiply(y_image(frame, sample), by_pixel, frame.arithmetic);
      std::ranges::transform(result, term, result.begin(), std::plus{});
    }
    frame.write(w, std::move(result));
  }

  Tensor x;
  Tensor w;
  Tensor y;

 private:
  int64_t patch_size() const { return w.elements() / w.dims[0]; }
  int64_t pixels() const { return y.dims[2] * y.dims[3]; }
  MatrixView filters(Frame& frame) const { return {frame.read(w).data(), w.dims[0], patch_size()}; }

  MatrixView y_image(Frame& frame, int64_t sample) const {
    return {&frame.read(y)[sample * y.dims[1] * pixels()], y.dims[1], pixels()};
  }

  /// For each of [C, R, S, P, Q], the element of an image of x that the window covers there.
  std::vector<int64_t> patch_taps() const {
    const auto [samples, channels, height, width] = x.dims;
    std::vector<int64_t> taps;
    for (int64_t place = 0; place < patch_size(); ++place) {
      const int64_t channel = place / w.dims[3] / w.dims[2];
      const int64_t top = place / w.dims[3] % w.dims[2] * dilation_[0] - padding_[0];
      const int64_t left = place % w.dims[3] * dilation_[1] - padding_[1];
      for (int64_t p = 0, row = top; p < y.dims[2]; ++p, row += stride_[0]) {
        for (int64_t q = 0, column = left; q < y.dims[3]; ++q, column += stride_[1]) {
          const bool inside = row >= 0 && row < height && column >= 0 && column < width;
          taps.push_back(inside ? (channel * height + row) * width + column : kPadding);
        }
      }
    }
    return taps;
  }

  Floats patches_of(Frame& frame, int64_t sample, const std::vector<int64_t>& taps) const {
    const float* image = &frame.read(x)[sample * x.elements() / x.dims[0]];
    Floats patches(taps.size());
    std::ranges::transform(taps, patches.begin(), [&](int64_t tap) { return tap == kPadding ? 0 : image[tap]; });
    return patches;
  }

  std::array<int64_t, 2> stride_{};
  std::array<int64_t, 2> dilation_{};
  std::array<int64_t, 2> padding_{};
};

void require_unscaled(const Descriptor& operation, AttributeName alpha, AttributeName beta) {
  require(operation.value<float>(alpha) == 1 && operation.value<float>(beta) == 0, CUDNN_STATUS_NOT_SUPPORTED,
          "only alpha = 1 and beta = 0 are simulated");
}

Operation forward(const Descriptor& descriptor) {
  require_unscaled(descriptor, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA,
                   CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA);
  const Convolution it(descriptor, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC,
                       CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W,
                       CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y);
  return {descriptor.kind(), {it.x, it.w}, {it.y}, std::bind_front(&Convolution::forward, it)};
}

Operation data_gradient(const Descriptor& descriptor) {
  require_unscaled(descriptor, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA,
                   CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA);
  const Convolution it(descriptor, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC,
                       CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W,
                       CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY);
  return {descriptor.kind(), {it.y, it.w}, {it.x}, std::bind_front(&Convolution::data_gradient, it)};
}

Operation weight_gradient(const Descriptor& descriptor) {
  require_unscaled(descriptor, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA,
                   CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA);
  const Convolution it(descriptor, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC,
                       CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW,
                       CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY);
  return {descriptor.kind(), {it.y, it.x}, {it.w}, std::bind_front(&Convolution::weight_gradient, it)};
}

}  // namespace

Operation convolution(const Descriptor& descriptor) {
  if (descriptor.kind() == CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR) return forward(descriptor);
  if (descriptor.kind() == CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR) {
    return data_gradient(descriptor);
  }
  return weight_gradient(descriptor);
}

}  // namespace gpusim::cudnn
