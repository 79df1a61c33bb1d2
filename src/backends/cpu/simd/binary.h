#pragma once

#include <array>
#include <cstddef>
#include <limits>

#include "cpu/simd/byte_format.h"
#include "cpu/simd/instruction_set.h"
#include "lamina/layers/elementwise.h"

namespace lamina::cpu {

inline constexpr size_t kMostOperands = 3;

/// One operand's share of a BroadcastBlock.
struct BlockOperand {
  const void* data = nullptr;
  size_t row_step = 0;     ///< In elements.
  bool is_scalar = false;  ///< Whether one element serves the whole row.
};

/// Consecutive rows of an elementwise layer's output, which may be laid over an operand.
struct BroadcastBlock {
  std::array<BlockOperand, kMostOperands> operands;
  void* output;
  size_t output_step;
  size_t rows;
  size_t columns;
};

/// What a kernel needs besides the data.
struct BinaryParameters {
  /// A float result is clamped to these.
  float low = -std::numeric_limits<float>::infinity();
  float high = std::numeric_limits<float>::infinity();
  /// The rest is for quantised data: the tensors' formats and their own scales.
  ByteFormat a_format{};
  ByteFormat b_format{};
  ByteFormat output_format{};
  float a_scale = 1;
  float b_scale = 1;
  float output_scale = 1;
};

using BroadcastKernel = void (*)(const BroadcastBlock&, const BinaryParameters&);

/// Kernels for float32 and for quantised 8-bit data. Null where there is none.
struct BroadcastKernels {
  BroadcastKernel floats = nullptr;
  BroadcastKernel bytes = nullptr;
};

BroadcastKernels binary_kernels(InstructionSet set, BinaryOperation operation);
BroadcastKernels comparison_kernels(InstructionSet set, ComparisonOperation operation);
BroadcastKernels prelu_kernels(InstructionSet set);
/// These move any elements of four bytes and of one byte.
BroadcastKernels select_kernels(InstructionSet set);

}  // namespace lamina::cpu
