// Winograd's method along one axis: a tile of `n` outputs of a filter of `taps` taps takes `n +
// taps - 1` products for each pair of channels. Each of those is a *plane*. Distances are in
// elements.
#pragma once

#include <cstddef>

#include "cpu/products/epilogue.h"
#include "cpu/products/share.h"
#include "cpu/simd/instruction_set.h"

namespace lamina::cpu {

/// Makes `count` elements of each plane, at least a vector, from those at the same place in some
/// rows.
struct LineTransform {
  const float* from;
  size_t row_step;
  size_t rows;  ///< Any more that the transform takes are zero.
  size_t count;
  float* planes;
  size_t plane_step;
};

/// Tile `t` gives the pixels `t / dilation * n * dilation + t % dilation + i * dilation`.
struct LineOutputs {
  const float* planes;  ///< Each is [tile][channel among `channels`].
  size_t plane_step;
  Interval channels;  ///< At least one vector.
  size_t dilation;
  size_t pixels;
  const float* biases;
  const Epilogue* epilogue;
  Destination destination;
  size_t pixel_step;
};

struct LineKernels {
  void (*transform_weights)(const LineTransform& job);
  void (*transform_input)(const LineTransform& job);
  void (*transform_output)(const LineOutputs& job);
};

/// A tile of 4 takes 3, 4, 5 or 7 taps, and one of 6 takes 3 or 5.
LineKernels line_kernels(InstructionSet set, size_t tile, size_t taps);

}  // namespace lamina::cpu
