#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <span>

#include "cpu/products/epilogue.h"
#include "cpu/simd/instruction_set.h"

namespace lamina::cpu {

/// The operand types of a matrix product.
enum class OperandTypes : uint8_t {
  Float,
  Int16,      ///< Centred 8-bit values, widened once so that the inner loop only multiplies.
  Int16Int8,  ///< The same with weights widened as they are read: for one row, which reuses none.
  Bytes,      ///< Signed bytes with zero points, for a set that `multiplies_bytes`.
};

/// The size of an element of the left operand.
constexpr size_t input_bytes(OperandTypes operands) {
  if (operands == OperandTypes::Bytes) return 1;
  return operands == OperandTypes::Float ? 4 : 2;
}

/// The size of a packed weight.
constexpr size_t weight_bytes(OperandTypes operands) {
  return operands == OperandTypes::Int16Int8 ? 1 : input_bytes(operands);
}

/// The elements of each column that a tile takes in one step in depth.
constexpr size_t depth_step(InstructionSet set, OperandTypes operands) {
  return operands == OperandTypes::Bytes && set == InstructionSet::I8mm ? 8
                                                                        : 4 / input_bytes(operands);
}

/// The most that a product reads, and ignores, past a run of its left operand.
inline constexpr size_t kMostBytesPastRun = 7;

/// A panel of `Bytes` begins with one of these for each vector of columns. With them, raw products
/// give centred ones:  sum (a - za)(w - zw)  =  sum a w  -  za sum (w - zw)  -  zw sum a.
struct ColumnTerms {
  int32_t centred_sums[4];
  int32_t zero_points[4];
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
};

/// Consecutive pixels times one panel of packed weights.
struct PanelProduct {
  Windows windows;  ///< At least one run, of whole steps in depth unless of `Bytes`.
  const size_t* runs_end;

  const void* input;  ///< The first pixel's window.
  size_t column;      ///< The first pixel's place in its line.
  size_t pixels;

  const void* weights;
  size_t vectors;             ///< The panel's width.
  const std::byte* prefetch;  ///< What to fetch into L2 meanwhile.
  const std::byte* prefetch_end;
  size_t prefetch_step;  ///< Bytes fetched for each step in depth.
  const void* biases;    ///< Float or int32, for each output channel; may be null.

  size_t first_channel;
  size_t channel_count;  ///< Under a vector if the product is so narrow; else ends the last vector.
  const Epilogue* epilogue;
  Destination destination;
  size_t output_step;

  int32_t input_zero_point;  ///< These two are for `Bytes`.
  WindowSums* window_sums;
};

using MultiplyPanel = void (*)(const PanelProduct&);

MultiplyPanel panel_kernel(InstructionSet set, OperandTypes operands);

/// The widest panel of `Int16Int8` operands.
inline constexpr size_t kSingleRowVectors = 8;

}  // namespace lamina::cpu
