// Float products that leave out the zeros among their weights. A block of pixels is transposed, so
// that a vector holds one input channel of many pixels, and each weight that is not zero multiplies
// a few such vectors. The sums are transposed back.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "cpu/products/epilogue.h"
#include "cpu/products/share.h"
#include "cpu/simd/instruction_set.h"

namespace lamina::cpu {

/// A block has up to so many vectors of pixels.
inline constexpr size_t kSparseVectors = 4;
/// Each product takes a load, so the transposed inputs must lie in L1. These many channels do.
inline constexpr size_t kSparseSlabDepth = 128;

/// The next two weights of each of two columns, which take turns. Loads set the pace, so four
/// weights share one, and two columns have enough sums to hide the multipliers' latency.
struct SparseEntry {
  float values[4];
  /// Of 16 bits each, in bytes from the start of the transposed slab. Lists are padded with the
  /// offset of a row of zeros, since a zero weight would pass on a NaN.
  uint64_t offsets;
};

/// Two columns of one vector, by their lanes, and how many entries they have in a slab.
struct SparseList {
  uint8_t lanes[2];
  uint16_t entries;
};

/// One slab of the depth, for a block of pixels.
struct SparseSlab {
  /// The pixels' windows. The last is repeated to fill a vector.
  const float* const* windows;
  size_t pixels;
  size_t input;  ///< From a window's start to the slab.
  size_t depth;
  bool is_first;
  bool is_last;
  /// Half as many lists for each vector of `columns` as it has lanes, and their entries in turn.
  const SparseList* lists;
  const SparseEntry* entries;
  Interval columns;  ///< As channels of the destination.
  const float* biases;
  const Epilogue* epilogue;
  Destination destination;
  size_t output_step;
  float* transposed;  ///< Room for `kSparseSlabDepth` rows and then one of zeros.
  float* totals;      ///< A row for each column; for each lane, if there is just one slab.
};

using MultiplySparse = void (*)(const SparseSlab& slab);

MultiplySparse sparse_kernel(InstructionSet set);

}  // namespace lamina::cpu
