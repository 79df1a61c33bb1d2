// Adds up sums that several products have left in memory.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "cpu/products/epilogue.h"
#include "cpu/products/share.h"
#include "cpu/simd/instruction_set.h"

namespace lamina::cpu {

/// Sums of 16-bit data, which outgrow 32 bits. Each pixel has `step` of them, of which the last
/// vector's worth is spare.
struct WideSums {
  const int32_t* latest;
  const int64_t* earlier;
  size_t step;
  size_t earlier_step;  ///< 0 while those are the biases.
  size_t pixels;
  Interval channels;
};

/// The first `count` values of a chunk, and likewise of each later one.
struct Overlap {
  const float* values;
  size_t count;
};

inline constexpr size_t kOverlapTile = 8;

/// Chunks of `length` floats that lie side by side, and each sum some overlaps. The kernel takes
/// `kOverlapTile` chunks at a time, and touches up to a vector beyond the last.
struct OverlappingChunks {
  std::span<const Overlap> overlaps;
  size_t step;          ///< From one chunk's overlaps to the next's.
  const float* biases;  ///< For one chunk; may be null.
  size_t length;
  size_t count;
};

struct PartialSumKernels {
  /// `totals` is laid out as `latest` is.
  void (*add_wide)(const WideSums& sums, int64_t* totals);
  void (*requantize_wide)(const WideSums& sums, const Epilogue& epilogue, int16_t* to,
                          size_t to_step);
  void (*add_overlaps)(const OverlappingChunks& chunks, float* to);
};

const PartialSumKernels& partial_sum_kernels(InstructionSet set);

}  // namespace lamina::cpu
