#pragma once

// Where the windows of the pooling layers lie.

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>

#include "core/rounding.h"
#include "lamina/layers/pooling.h"
#include "lamina/shape.h"
#include "layers/index_geometry.h"

namespace lamina {

/// Depth, height and width. A layer with fewer axes has one cell along the outer ones.
using WindowAxes = std::array<WindowAxis, 3>;

inline constexpr WindowAxis kAxisOfOneCell{.input = 1, .output = 1};

template <class Pooling>
WindowAxes pooled_axes(const Pooling& layer, const Shape& input) {
  WindowAxes axes{kAxisOfOneCell, kAxisOfOneCell, kAxisOfOneCell};
  const size_t count = layer.window.size();
  for (size_t axis = 0; axis < count; ++axis) {
    axes[axes.size() - count + axis] = window_axis(
        layer, axis, input[first_spatial_axis(layer.layout) + axis], layer.window[axis]);
  }
  return axes;
}

/// The image is the axis's input, and the windows are its outputs.
inline WindowAxis unfolded_axis(const Col2Im& layer, size_t axis) {
  return WindowAxis{layer.image[axis],     layer.window[axis],     layer.strides[axis],
                    layer.dilations[axis], layer.pad_before[axis], layer.pad_after[axis]}
      .resolved(Padding::Explicit);
}

/// Some of one window's taps along an axis.
struct WindowTaps {
  int64_t first_tap;
  int64_t first_cell;
  int64_t count;
};

/// The taps of an output's window on the cells from `begin` up to `end`. A window may be far larger
/// than the image, so they are worked out rather than searched for.
inline WindowTaps taps_within(const WindowAxis& axis, int64_t output, int64_t begin, int64_t end) {
  const int64_t start = (output * axis.stride) - axis.pad_before;
  const auto taps_before = [&](int64_t cell) {
    const int64_t distance = std::max<int64_t>(cell - start, 0);
    return std::min(divide_rounding_up(distance, axis.dilation), axis.size);
  };
  const int64_t first = taps_before(begin);
  return {first, start + (first * axis.dilation), taps_before(end) - first};
}

inline WindowTaps taps_on_image(const WindowAxis& axis, int64_t output) {
  return taps_within(axis, output, 0, axis.input);
}

/// This axis's factor in an average's divisor.
inline int64_t counted_taps(const WindowAxis& axis, int64_t output, bool count_padding) {
  return count_padding
             ? taps_within(axis, output, -axis.pad_before, axis.input + axis.pad_after).count
             : taps_on_image(axis, output).count;
}

/// What each step adds to the number that `ArgMaxPooling` gives a cell.
struct NumberingSteps {
  int64_t sample = 0;
  int64_t channel = 0;
  /// Along each axis: through the image, and through the window.
  std::array<int64_t, 3> cell{};
  std::array<int64_t, 3> tap{};

  static NumberingSteps of(CellNumbering numbering, const WindowAxes& axes, int64_t channels) {
    const auto& [depth, height, width] = axes;
    if (numbering == CellNumbering::InWindow) {
      return {.tap = {height.size * width.size, width.size, 1}};
    }
    const int64_t cells = depth.input * height.input * width.input;
    NumberingSteps steps{channels * cells, cells, {height.input * width.input, width.input, 1}};
    if (numbering == CellNumbering::ColumnMajor) {
      steps.cell = {1, depth.input, depth.input * height.input};
    }
    return steps;
  }

  /// The share of the first of `taps`, and of each further one.
  int64_t first(size_t axis, const WindowTaps& taps) const {
    return (taps.first_cell * cell[axis]) + (taps.first_tap * tap[axis]);
  }
  int64_t next(size_t axis, int64_t dilation) const { return (dilation * cell[axis]) + tap[axis]; }
};

}  // namespace lamina
