#pragma once

#include <cstddef>

#include "cpu/simd/instruction_set.h"
#include "lamina/data_type.h"

namespace lamina::cpu {

/// Adjacent rows of a `RotaryEmbedding`. `cos` and `sin` have a value for each pair, or for each
/// element.
struct RowRotation {
  size_t pairs;
  size_t width;
  bool interleaved;
  bool has_angle_for_each;
  size_t rows = 0;
  /// The elements from one row's angles to the next's.
  size_t angle_step = 0;
  const void* from = nullptr;
  const void* cos = nullptr;
  const void* sin = nullptr;
  void* to = nullptr;
};

using RotateRows = void (*)(const RowRotation& rotation);

/// For float32, and for float16 if the instruction set converts it; otherwise null.
RotateRows rotation_kernel(InstructionSet set, DataType type);

}  // namespace lamina::cpu
