#pragma once

#include "lamina/layer.h"

namespace lamina {

/// Input [..., I], weights and an optional bias [O] give [..., O]. Types are as for convolutions.
struct FullyConnected {
  /// Weights are [O, I]; if this is set, [I, O].
  bool inputs_major = false;
  LAMINA_LAYER(FullyConnected, inputs_major)
};

/// a [..., M, K] times b [..., K, N]; the leading axes broadcast.
struct BatchMatMul {
  bool transpose_a = false;
  bool transpose_b = false;
  /// Replaces a square operand with its adjugate. Excludes transposing the same operand.
  bool adjoint_a = false;
  bool adjoint_b = false;
  LAMINA_LAYER(BatchMatMul, transpose_a, transpose_b, adjoint_a, adjoint_b)
};

/// (a - a_zero) times (b - b_zero), exactly, from plain int8 or uint8 to int32. Shapes are as for
/// `BatchMatMul`. Each zero point is optional and has its operand's type: one element, or a vector
/// with one for each row of a or column of b.
struct MatMulInteger {
  LAMINA_LAYER(MatMulInteger)
};

/// Float matrices [..., N, N] give [...], by Gaussian elimination in float64.
struct Determinant {
  LAMINA_LAYER(Determinant)
};

}  // namespace lamina
