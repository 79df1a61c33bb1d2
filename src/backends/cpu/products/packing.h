#pragma once

#include <cstddef>

#include "cpu/products/gemm.h"

namespace lamina::cpu {

/// One run of depth, and where its first step goes in a panel.
struct PackedRun {
  size_t start;
  size_t length;
  std::byte* to;
  size_t step_bytes;
  ColumnTerms* terms;  ///< For `Bytes`. They start at zero, and each run adds its part.
};

/// Packs up to a vector of columns. A step of a panel holds `depth_step` elements of each column in
/// turn, with zeros after the end of a run. Only NEON's 16-bit steps hold the first element of
/// every column, and then the second.
void pack_columns(InstructionSet set, OperandTypes operands, const WeightSource& source,
                  Interval columns, const PackedRun& run);

}  // namespace lamina::cpu
