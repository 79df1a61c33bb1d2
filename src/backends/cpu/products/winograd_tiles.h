#pragma once

#include <cstddef>

#include "core/checked.h"
#include "cpu/products/epilogue.h"
#include "cpu/products/share.h"
#include "cpu/simd/instruction_set.h"

namespace lamina::cpu {

// Winograd's F(m x m, r x r) computes a tile of m x m outputs from (m + r - 1)^2 products for each
// pair of channels, not (m r)^2. Inputs and weights are transformed into that many planes, each
// plane is one matrix product, and the products are transformed back. Distances are in elements.

/// A tile's rounding errors are in proportion to its largest input, and reach all of its outputs.
/// Inputs up to this size are allowed to cause that.
inline constexpr float kOrdinaryInput = 1024;

/// An odd number of cache lines, so that the planes do not compete for one cache set.
inline size_t spaced(size_t bytes) { return (divide_rounding_up(bytes, 64) | 1U) * 64; }

/// The tiles along one axis. Those of a dilated filter interleave, as many as the dilation.
struct TileAxis {
  size_t tile;
  size_t dilation;

  size_t span() const { return tile * dilation; }
  size_t tiles_for(size_t pixels) const { return divide_rounding_up(pixels, span()) * dilation; }
  size_t first_pixel(size_t index) const {
    return dilation == 1 ? index * tile : index / dilation * span() + index % dilation;
  }
};

/// Consecutive tiles of an image, counted along its rows.
struct TileRange {
  Interval tiles;
  size_t tiles_per_row;
  TileAxis rows;
  TileAxis columns;
};

struct InputTiles {
  TileRange range;
  const void* image;  ///< Padded to whole tiles.
  size_t row_step;
  size_t channels;  ///< At least one vector of the element type.
  void* planes;     ///< Each is [tile][channel].
  size_t plane_step;
};

struct OutputTiles {
  TileRange range;
  const void* planes;  ///< Each is [tile][channel among `channels`].
  size_t plane_step;
  Interval channels;  ///< At least one vector.
  const void* biases;
  const Epilogue* epilogue;
  Destination destination;
  size_t height;
  size_t width;
  size_t pixel_step;
};

/// For floats, or for centred 16-bit values with 32-bit sums, which are exact.
struct WinogradKernels {
  /// Replaces the taps, which are in the first planes. `count` is a whole number of vectors.
  void (*transform_weights)(void* planes, size_t plane_step, size_t count);
  void (*transform_input)(const InputTiles& job);
  void (*transform_output)(const OutputTiles& job);

  // The rest are for floats alone, and take at least one vector.
  /// Undoes `transform_weights`, to within rounding. Each tap has `count` values.
  void (*recover_taps)(const float* planes, size_t plane_step, size_t count, float* taps) = nullptr;
  /// Each pixel's largest magnitude; the largest float if it has an infinity or a NaN.
  void (*find_peaks)(const float* image, size_t pixels, size_t channels, float* peaks) = nullptr;
};

/// Three taps have tiles of 2 or 4, and for floats of 6. Five have tiles of 2 or 4, for floats.
WinogradKernels winograd_kernels(InstructionSet set, bool is_float, size_t tile, size_t taps);

/// True only if every magnitude is at most `limit`. It may be false if many come near it. There
/// must be at least one vector of them.
bool is_surely_within(InstructionSet set, const float* values, size_t count, float limit);

}  // namespace lamina::cpu
