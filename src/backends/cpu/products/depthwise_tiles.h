#pragma once

#include <cstddef>
#include <cstdint>

#include "cpu/products/epilogue.h"
#include "cpu/products/share.h"
#include "cpu/simd/instruction_set.h"

namespace lamina::cpu {

/// A depthwise convolution along a row.
struct DepthwiseLine {
  size_t channels;
  size_t input_width;
  size_t output_width;
  size_t window;
  size_t stride;
  size_t dilation;
  size_t pad_before;
};

/// The channels of a tile, which the fields below call a vector. NEON has the registers for two of
/// its own, and loads such a pair in one instruction.
constexpr size_t depthwise_lanes(InstructionSet set, size_t channels) {
  return float_lanes(set) * (kNeon && channels >= 2 * float_lanes(set) ? 2 : 1);
}

/// One output row of a depthwise convolution. Distances are in floats. If the channels do not fill
/// a vector, the weights, the biases and the epilogue's arrays repeat until they do.
struct DepthwiseRow {
  DepthwiseLine line;
  Interval vectors;  ///< The vectors of channels to compute.

  /// The rows under the window, padding left out, in a buffer that wraps round at `ring_end`.
  const float* input;
  size_t rows;
  size_t row_step;
  const float* ring_end;
  size_t ring_size;

  /// [vector][window row][window column][lane], from the window row that `input` lies under.
  const float* weights;
  size_t vector_weights;
  const float* biases;         ///< May be null.
  const int32_t* late_biases;  ///< Or else these, added as integers: too large for a float.

  const Epilogue* epilogue;
  Destination destination;
};

using ConvolveRow = void (*)(const DepthwiseRow&);

ConvolveRow depthwise_kernel(InstructionSet set, const DepthwiseLine& line);

/// For a line without padding, whose channels fill a tile. In place of each float, its input and
/// its weights have a stack of bytes, and its biases an int32.
ConvolveRow stacked_depthwise_kernel(InstructionSet set, const DepthwiseLine& line);

}  // namespace lamina::cpu
