#pragma once

// Reading channels-last images at positions that are data.

#include <array>
#include <cstddef>

#include "cpu/simd/instruction_set.h"
#include "lamina/layers/sampling.h"
#include "numerics/regions.h"

namespace lamina::cpu {

/// Points in one image, which has under 2^31 elements and at most 2^20 cells along each axis.
struct GridPoints {
  GridSample layer;
  size_t axes;
  /// Innermost first, as the coordinates are.
  std::array<size_t, 3> extents;
  size_t channels;
  size_t count = 0;
  const float* image = nullptr;
  /// A pixel of zeros.
  const float* zeros = nullptr;
  const float* coordinates = nullptr;
  /// May be null.
  const float* factors = nullptr;
  float* output = nullptr;
};

/// A row of one region's bins.
struct BinRow {
  const float* image;
  size_t width;
  size_t channels;
  BinTaps rows;
  const BinTaps* columns;
  size_t bins;
  float* output;
};

struct SampleKernels {
  void (*grid)(const GridPoints& points);
  void (*average_bins)(const BinRow& row);
  void (*maximize_bins)(const BinRow& row);
};

const SampleKernels& sample_kernels(InstructionSet set);

}  // namespace lamina::cpu
