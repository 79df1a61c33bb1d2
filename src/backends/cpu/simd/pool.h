#pragma once

// Pooling a line at a time, finding maxima, and adding windows back into an image.

#include <array>
#include <cstddef>
#include <cstdint>

#include "cpu/simd/code_format.h"
#include "cpu/simd/instruction_set.h"
#include "lamina/data_type.h"
#include "lamina/layers/pooling.h"

namespace lamina::cpu {

/// A window's cells along one axis. Like all steps here, `step` counts elements.
struct PoolTaps {
  size_t count = 1;
  size_t step = 0;
};

/// Output rows whose windows cover equally many input rows. Each is made in two steps: those rows
/// are folded into one line, and then the window slides along that. The line holds 32-bit totals,
/// floats or integers as the data are.
struct PoolLines {
  /// The first cell of the first window's first row.
  const void* input = nullptr;
  void* output = nullptr;
  size_t count = 1;
  size_t input_step = 0;
  PoolTaps planes{};
  PoolTaps rows{};
  /// What these two axes contribute to an average's divisor.
  float divisor = 1;

  size_t channels = 1;
  size_t input_pixels = 0;
  size_t output_pixels = 0;
  /// The pixels of padding that a line has before the input's. The caller fills all padding.
  size_t before = 0;
  /// In pixels.
  size_t stride = 1;
  PoolTaps columns{};
  /// Where in the line the first window's first tap is.
  size_t first_tap = 0;
  /// For each element of an output row: the rest of its divisor, or 0 if its window has no cells.
  /// It is null if no division is needed.
  const float* divisors = nullptr;
  float input_scale = 1;
  float output_scale = 1;
  /// Int16 has only a zero point.
  CodeFormat input_format{};
  CodeFormat output_format{};
  /// Room for `batch` padded lines that are `line_step` apart, and for their totals. Both have
  /// `kPoolSlack` more elements.
  void* line = nullptr;
  void* totals = nullptr;
  size_t batch = 1;
  /// A multiple of the stride, so that the window can slide through all lines at once.
  size_t line_step = 0;
};

inline constexpr size_t kPoolSlack = 32;

/// Windows of one size along a row, and the numbers of their cells.
struct MaximaSearch {
  const void* input{};
  void* output{};
  size_t channels{};
  size_t pixels{};
  size_t input_step{};
  std::array<PoolTaps, 3> taps{};
  /// The number of the first cell, and what a pixel, a channel and a tap along each axis add.
  int32_t first{};
  int32_t per_pixel{};
  int32_t per_channel{};
  std::array<int32_t, 3> per_tap{};
  CodeFormat format{};
};

/// `to[row * to_step + i * stride] += from[row * from_step + i]`.
struct AddedRows {
  const float* from;
  size_t from_step;
  float* to;
  size_t to_step;
  size_t rows;
  size_t count;
  size_t stride;
};

using PoolKernel = void (*)(const PoolLines&);
using MaximaKernel = void (*)(const MaximaSearch&);
using AddRowsKernel = void (*)(const AddedRows&);

/// For float32, and but for L2 also for bytes and int16.
PoolKernel pool_kernel(InstructionSet set, PoolingFunction function, DataType type);
/// For float32 or bytes.
MaximaKernel maxima_kernel(InstructionSet set, DataType type, DataType index_type);
AddRowsKernel add_rows_kernel(InstructionSet set);

}  // namespace lamina::cpu
