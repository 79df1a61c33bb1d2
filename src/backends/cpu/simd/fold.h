#pragma once

#include <cstddef>
#include <cstdint>

#include "cpu/simd/code_format.h"
#include "cpu/simd/instruction_set.h"
#include "lamina/data_type.h"

namespace lamina::cpu {

/// A window's cells along one axis. Like all steps here, `step` counts elements.
struct FoldTaps {
  size_t count = 1;
  size_t step = 0;
};

/// Windows of one size, each folded channel by channel into one pixel: pooling and reductions.
struct FoldBlock {
  const void* input = nullptr;
  void* output = nullptr;
  size_t channels = 1;
  size_t pixels = 1;
  size_t input_step = 0;
  size_t output_step = 0;
  FoldTaps rows{};
  FoldTaps columns{};
  /// Multiplies a sum.
  float scale = 1;
  CodeFormat input_format{};
  CodeFormat output_format{};
};

enum class FoldKind : uint8_t { Sum, Max, Min, Product };

/// So many bytes cannot overflow an int32 sum.
inline constexpr int64_t kMaxSummedBytes = int64_t{1} << 23;

using FoldKernel = void (*)(const FoldBlock&);

/// For float32, float64, int32, int64 and codes of 8 or 16 bits. Codes have no product, their sum
/// is requantised, and their maximum or minimum stays as it was stored. Only their sums and those
/// of float32 are scaled.
FoldKernel fold_kernel(InstructionSet set, FoldKind kind, DataType type);

}  // namespace lamina::cpu
