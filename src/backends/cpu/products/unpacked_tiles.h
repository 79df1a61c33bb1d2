// Matrix products that read both operands where they lie. With few rows, packing would take longer
// than multiplying.
#pragma once

#include <cstddef>

#include "cpu/products/share.h"
#include "cpu/simd/instruction_set.h"
#include "lamina/data_type.h"
#include "numerics/determinant.h"

namespace lamina::cpu {

inline constexpr size_t kUnpackedTileRows = 4;

/// Three dense matrices of one type.
struct UnpackedProduct {
  const void* a;
  const void* b;
  void* out;
  size_t rows;
  size_t depth;
  size_t columns;
  Interval wanted;  ///< The columns to compute.
};

using MultiplyUnpacked = void (*)(const UnpackedProduct&);

/// For float32, float64, int32 and int64.
MultiplyUnpacked unpacked_kernel(InstructionSet set, DataType type);

SubtractMultiple subtraction_kernel(InstructionSet set);

/// Between symmetric 16-bit values and float64.
struct Unpacked16BitKernels {
  void (*widen)(const int16_t* from, double* to, size_t count);
  void (*requantize)(const double* sums, float scale, int16_t* to, size_t count);
};

const Unpacked16BitKernels& unpacked_16_bit_kernels(InstructionSet set);

}  // namespace lamina::cpu
