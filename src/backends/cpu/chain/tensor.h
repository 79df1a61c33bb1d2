#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>

#include "cpu/products/share.h"
#include "lamina/layers/window.h"
#include "lamina/tensor.h"

namespace lamina::cpu {

constexpr size_t as_size(int64_t value) { return static_cast<size_t>(value); }

/// One image of a batch, channels last.
struct ImageShape {
  size_t height = 0;
  size_t width = 0;
  size_t channels = 0;

  static bool is_image(const Shape& shape) { return shape.rank() == 4 || shape.rank() == 5; }

  /// Each slice of a volume is a row. A tensor of any other rank is a single column of pixels.
  static ImageShape of(const TensorInfo& info) {
    const Shape& shape = info.shape;
    const auto channels = static_cast<size_t>(shape.back());
    if (!is_image(shape))
      return {static_cast<size_t>(shape.elements(0, shape.rank() - 1)), 1, channels};
    return {static_cast<size_t>(shape[1]), static_cast<size_t>(shape.elements(2, shape.rank() - 1)),
            channels};
  }
  size_t row_elements() const { return width * channels; }
};

inline size_t batch_of(const TensorInfo& info) {
  return ImageShape::is_image(info.shape) ? static_cast<size_t>(info.shape[0]) : 1;
}

/// Output row `y` reads input rows from `(y * stride - pad) / divisor`, rounded down, to
/// `(y * stride - pad + extent - 1) / divisor`. Only a transposed convolution has a divisor.
struct RowWindow {
  int64_t stride = 1;
  int64_t extent = 1;
  int64_t pad = 0;
  int64_t divisor = 1;

  static RowWindow of(const WindowAxis& axis) {
    return {axis.stride, (axis.size - 1) * axis.dilation + 1, axis.pad_before};
  }
  /// Which inputs reach each output of a transposed convolution.
  static RowWindow reaching(const WindowAxis& axis) {
    const int64_t extent = of(axis).extent;
    return {1, extent, extent - 1 - axis.pad_before, axis.stride};
  }
  bool operator==(const RowWindow&) const = default;

  /// The first row read by output row `y`, and the row after the last read by those before `y`.
  /// Both may lie outside the image.
  int64_t begin(int64_t y) const { return floor_divide(y * stride - pad); }
  int64_t end(int64_t y) const { return floor_divide((y - 1) * stride - pad + extent - 1) + 1; }

 private:
  int64_t floor_divide(int64_t value) const {
    return divisor == 1 ? value : (value - (value < 0 ? divisor - 1 : 0)) / divisor;
  }
};

inline constexpr size_t kNoTensor = SIZE_MAX;

/// What scheduling knows of one tensor in a chain, and of the op that computes it. A tensor
/// without an input is one of the chain's own inputs.
struct ChainTensor {
  ImageShape shape;
  size_t element_bytes = 0;
  size_t input = kNoTensor;
  size_t second = kNoTensor;  ///< Read row for row.
  RowWindow window{};
  /// Whether it reads each row of `input` for the same row of its own, several at a time.
  bool is_pointwise = true;
  /// Whether each pixel of an image of one row counts as a row, so that a long line has bands too.
  bool is_line = false;
  double row_cycles = 0;
  size_t weight_bytes = 0;
  size_t fewest_pixels = 1;  ///< What a call needs in order to run at full speed.
  size_t row_multiple = 1;   ///< Calls of other heights waste work.
  size_t channel_shares = 1;
  double repeated_cycles = 0;  ///< What each share of the channels spends on all of the input.

  bool is_source() const { return input == kNoTensor; }
  size_t row_bytes() const { return shape.row_elements() * element_bytes; }
  size_t bytes() const { return shape.height * row_bytes(); }
  void view_as_line() {
    if (std::exchange(is_line, true)) return;
    row_cycles /= static_cast<double>(std::max<size_t>(shape.width, 1));
    shape = {shape.height * shape.width, 1, shape.channels};
  }
  /// A share of the rows that cuts no tile in two.
  Interval rows(Share share) const {
    const Interval tiles = share.of(divide_rounding_up(shape.height, row_multiple));
    return {tiles.begin * row_multiple, std::min(tiles.end * row_multiple, shape.height)};
  }
  /// The nearest position between two rows, or at either end.
  size_t clamp(int64_t row) const {
    return static_cast<size_t>(std::clamp<int64_t>(row, 0, static_cast<int64_t>(shape.height)));
  }
};

/// If one of a chain's ops works along a line, the others are pointwise or do so too.
inline void share_line_view(std::span<ChainTensor> tensors) {
  if (std::ranges::any_of(tensors, &ChainTensor::is_line))
    std::ranges::for_each(tensors, &ChainTensor::view_as_line);
}

}  // namespace lamina::cpu
