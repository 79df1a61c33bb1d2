// Float products that skip the zeros in their left operand. The sums of two adjacent pixels stay in
// registers, while each input that is not zero in both is multiplied by a row of ordinary packed
// weights. Neighbours have most of their zeros in common, and one alone would wait for its loads.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "cpu/products/epilogue.h"
#include "cpu/simd/instruction_set.h"

namespace lamina::cpu {

/// A tile loads a vector for every two products, so its weights must lie in L1. These many rows do.
inline constexpr size_t kSlabDepth = 64;
/// Fewer sums would wait on each other.
inline constexpr size_t kFewestSkippingVectors = 4;
constexpr size_t most_skipping_vectors(bool has_32_registers) { return has_32_registers ? 12 : 6; }

/// Up to `kSlabDepth` adjacent inputs of every pixel's window.
struct Slab {
  size_t input;  ///< From a window's start.
  size_t depth;  ///< Where its weights begin.
  size_t length;
  uint64_t used = 0;  ///< A bit for each input that is not zero in some pixel.
};

/// An even number of pixels, and for each pair a bit for each input that is not zero in both.
struct MarkedPixels {
  std::span<const float* const> windows;
  bool repeats_last;  ///< To make the number even.
  std::span<Slab> slabs;
  uint64_t* bits;  ///< [slab][pair]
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
  uint64_t (*non_zeros)(const float* a, const float* b, size_t count);
  /// Fills in the bits, and each slab's `used`.
  void (*mark)(const MarkedPixels& pixels);
  void (*multiply)(const MarkedPixels& pixels, const PanelGroup& group);
};

SkippingKernels skipping_kernels(InstructionSet set);

}  // namespace lamina::cpu
