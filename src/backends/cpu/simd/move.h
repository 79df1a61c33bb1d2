#pragma once

#include <cstddef>

#include "cpu/simd/instruction_set.h"

namespace lamina::cpu {

/// Two matrices that do not overlap, with rows that are not empty. Steps are in bytes, from one row
/// to the next.
struct MoveBlock {
  const std::byte* from;
  ptrdiff_t from_step;
  std::byte* to;
  ptrdiff_t to_step;
  size_t rows;  ///< Of the source.
};

struct MoveKernels {
  /// Copies `bytes` bytes of each row.
  void (*copy)(const MoveBlock& block, size_t bytes);
  /// Fills `columns` elements of each row with the source row's first. They have 1, 2, 4 or 8
  /// bytes.
  void (*fill)(const MoveBlock& block, size_t columns, size_t element_bytes);
  /// The source's columns become the destination's rows.
  void (*transpose)(const MoveBlock& block, size_t columns, size_t element_bytes);
};

const MoveKernels& move_kernels(InstructionSet set);

}  // namespace lamina::cpu
