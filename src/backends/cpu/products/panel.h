// What a product kernel is given: a panel of packed weights, and the pixels to multiply it by.
#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <span>

#include "core/checked.h"
#include "cpu/products/epilogue.h"
#include "cpu/products/product_table.h"
#include "numerics/dynamic_range.h"

namespace lamina::cpu {

/// The most that a product reads, and ignores, past a run of its left operand.
inline constexpr size_t kMostBytesPastRun = 7;

inline constexpr size_t kMostDecodingRows = 4;

/// `OperandTypes::InHalves` takes its depth in such steps, and sums so many terms in half
/// precision.
inline constexpr size_t kHalfStep = 8;
inline constexpr size_t kMostHalfTerms = 64;

/// A panel of bytes begins with one of these for each vector of columns. With them, raw products
/// give centred ones:  sum (a - za)(w - zw)  =  sum a w  -  za sum (w - zw)  -  zw sum a.
template <size_t kLanes>
struct ColumnTerms {
  int32_t centred_sums[kLanes];
  int32_t zero_points[kLanes];
  int32_t excess[kLanes];  ///< What the kernel's way of multiplying adds to each sum.
};

enum class ScaleType : uint8_t { Float, BFloat, Half };

/// How compressed weights divide into blocks along the depth.
struct CodeBlocks {
  /// 0 for one block. Otherwise a multiple of 8, or of `kInputBlock` if the input is quantised.
  size_t length = 0;
  bool has_zero_points = false;
  /// For every block, if they have none of their own. Packed codes are unsigned, and so is this.
  int32_t zero_point = 0;
  /// What the scales are packed as, which must hold them exactly.
  ScaleType scale_type = ScaleType::Float;
};

/// Compressed weights are packed a whole vector of columns at a time, so any number of rows can
/// stream them. First come a scale for each block and lane, then any zero points, as bytes,
/// and then a 32-bit word of codes for each step in depth and lane. A word of eight 4-bit codes has
/// the first four in the low halves of its bytes. 16-bit floats have only a value for each lane.
struct CodeLayout {
  CodeBlocks blocks{};  ///< With a length.
  size_t depth = 0;
  size_t zeros_offset = 0;
  size_t codes_offset = 0;
  size_t vector_bytes = 0;
};

/// Part of a row of the left operand, quantised.
struct InputBlock {
  int8_t values[kInputBlock];
  float scale;
  int32_t sum;
  /// What `CodeBlocks::zero_point` adds to a sum of products.
  int32_t zero_term;
};

/// Turns integer sums into floats: `sum * (scale * factor) + bias`. Either array may be null.
struct Dequantization {
  const float* scales = nullptr;
  const float* biases = nullptr;
  float factor = 1;
  const float* pixel_factors = nullptr;  ///< If not null, each pixel's factor is times its own.
};

/// The sum of each window in a block of pixels, kept by the first panel that needs it.
struct WindowSums {
  static constexpr size_t kMostPixels = 512;

  bool known;
  int32_t values[kMostPixels];
};

/// The left operand of a matrix product, read in place from an image: each row of the matrix is the
/// window under one output pixel, made of equally long runs of adjacent elements. A plain matrix is
/// one run, and one endless line of pixels. All distances are in elements.
struct Windows {
  std::span<const size_t> run_starts;
  size_t run_length = 0;
  size_t pixel_step = 0;
  size_t line_pixels = std::numeric_limits<size_t>::max();
  size_t line_step = 0;
  /// If the runs are only a part of those that were packed: the depth at which each one's weights
  /// begin. Products with `ColumnTerms` or compressed weights cannot leave any out.
  const size_t* weight_starts = nullptr;
};

/// Consecutive pixels times one panel of packed weights.
struct PanelProduct {
  Windows windows;  ///< At least one run.
  const size_t* runs_end;

  const void* input;  ///< The first pixel's window.
  size_t column;      ///< The first pixel's place in its line.
  size_t pixels;

  const void* weights;
  size_t vectors;             ///< The panel's width.
  const std::byte* prefetch;  ///< What to fetch into L2 meanwhile.
  const std::byte* prefetch_end;
  size_t prefetch_step;  ///< Bytes fetched for each step in depth.
  bool streams;          ///< Whether a tile of one or two pixels fetches its own weights ahead.
  const void* biases;    ///< Float or int32, for each output channel; may be null.

  size_t first_channel;
  size_t channel_count;  ///< Under a vector if the product is so narrow; else ends the last vector.
  const Epilogue* epilogue;
  Destination destination;
  size_t output_step;

  int32_t input_zero_point;       ///< These two are for `ColumnTerms`.
  WindowSums* window_sums;        ///< Null if no panel needs them.
  Dequantization dequantization;  ///< For integer sums and an epilogue of floats.
  std::byte* work;
  const CodeLayout* codes;  ///< These two are for compressed weights.
  /// Whether to decode the weights as they are used, rather than expand them first.
  bool decodes;

  size_t weight_start(const size_t* run) const {
    return windows.weight_starts[run - windows.run_starts.data()];
  }
};

}  // namespace lamina::cpu
