// Float products that skip the zeros in their left operand. A pixel's sums stay in registers while
// each of its non-zero inputs is multiplied by a row of ordinary packed weights.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "cpu/products/epilogue.h"
#include "cpu/simd/instruction_set.h"

namespace lamina::cpu {

/// A tile has one load for each product, so its weights must lie in L1. These many rows of them do.
inline constexpr size_t kSlabDepth = 64;
/// Fewer sums would wait on each other, and more would not fit in 16 registers.
inline constexpr size_t kFewestSkippingVectors = 6;
inline constexpr size_t kMostSkippingVectors = 12;

/// Up to `kSlabDepth` adjacent inputs of every pixel's window.
struct Slab {
  size_t input;  ///< From a window's start.
  size_t depth;  ///< Where its weights begin.
  size_t length;
  uint64_t used = 0;  ///< A bit for each input that is not zero in some pixel.
};

/// A block of pixels, and a bit for each of their inputs that is not zero.
struct MarkedPixels {
  std::span<const float* const> windows;
  std::span<Slab> slabs;
  uint64_t* bits;  ///< [slab][pixel]
};

/// Adjacent panels of one width.
struct PanelGroup {
  const float* weights;
  size_t panel_step;
  size_t panels;
  size_t panel_vectors;
  bool prefetches;
  size_t first_channel;
  size_t channel_count;
  const float* biases;
  const Epilogue* epilogue;
  Destination destination;
  size_t output_step;
  float* totals;  ///< Aligned room for the sums of every pixel.
};

struct SkippingKernels {
  uint64_t (*non_zeros)(const float* values, size_t count);
  /// Fills in the bits, and each slab's `used`.
  void (*mark)(const MarkedPixels& pixels);
  void (*multiply)(const MarkedPixels& pixels, const PanelGroup& group);
};

SkippingKernels skipping_kernels(InstructionSet set);

}  // namespace lamina::cpu
