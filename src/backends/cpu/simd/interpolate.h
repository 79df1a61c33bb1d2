#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "cpu/simd/code_format.h"
#include "cpu/simd/instruction_set.h"
#include "lamina/layers/resize.h"

namespace lamina::cpu {

/// Outputs that are each a weighted sum of adjacent cells.
struct WeightedTaps {
  size_t outputs;
  /// For each output: its first cell, and how many it has.
  const int64_t* cells;
  /// [outputs, most_cells].
  const float* weights;
  size_t most_cells;
  /// The cell that the input starts at.
  size_t origin;
  /// What an output without cells holds.
  float outside;
};

/// Each element of each row becomes `across` by `down` copies.
struct RepeatedRows {
  /// 1 or 4.
  size_t element_bytes;
  size_t columns;
  /// 2 to 4.
  size_t across;
  size_t down;
};

struct InterpolateKernels {
  void (*repeat)(const RepeatedRows& how, const void* from, size_t rows, void* to);
  /// Each cell and each output is `width` floats.
  void (*weigh)(const WeightedTaps& taps, const float* from, size_t width, float* to);

  // The two passes of a bilinear resize. Both give `low + (high - low) * weight`, in that order.

  /// One pixel for each sample. It reads and writes up to a vector past the rows' ends.
  void (*along)(const float* from, std::span<const ResizeSample> samples, size_t channels,
                float* to);
  void (*between)(const float* top, const float* bottom, float weight, float* to, size_t count);
  /// Multiplies by `scale` and stores.
  void (*between_to_bytes)(const float* top, const float* bottom, float weight, float scale,
                           CodeFormat format, uint8_t* to, size_t count);
  void (*between_to_shorts)(const float* top, const float* bottom, float weight, float scale,
                            CodeFormat format, uint16_t* to, size_t count);
};

const InterpolateKernels& interpolate_kernels(InstructionSet set);

}  // namespace lamina::cpu
