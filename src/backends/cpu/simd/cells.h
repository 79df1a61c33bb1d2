// One step of a recurrent cell, from its sums to its states in a single pass.
#pragma once

#include <cstddef>

#include "cpu/simd/instruction_set.h"
#include "layers/recurrent_cells.h"

namespace lamina::cpu {

/// One sample's arrays. The kernels work on whole vectors, so all but the peepholes and the output
/// must be followed by room for another.
struct CellRow {
  const float* input_sums;
  const float* recurrent_sums;
  /// May be null.
  const float* peepholes;
  /// What follows it in its last vector becomes zero.
  float* state;
  /// An LSTM's cell state, or a GRU's state behind its reset gate.
  float* cell;
  /// Gets a copy of the new state.
  float* output;
  size_t units;
};

using CellKernel = void (*)(const CellRow& row, const Gates& gates);

struct CellKernels {
  /// Null, unless the last of the recurrent sums are those of `CellRow::cell`, which this sets.
  CellKernel reset;
  CellKernel advance;
};

CellKernels cell_kernels(InstructionSet set, RecurrentCell cell, const Gates& gates);

/// Sets each of `count` sums to its bias, if there are any, plus its own `terms` products.
using RowProducts = void (*)(const float* a, const float* b, size_t terms, const float* biases,
                             float* sums, size_t count);

RowProducts row_products_kernel(InstructionSet set);

}  // namespace lamina::cpu
