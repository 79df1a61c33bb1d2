#pragma once

#include <cstddef>

#include "cpu/simd/instruction_set.h"
#include "lamina/tensor.h"

namespace lamina::cpu {

/// Lines of floats along one axis. If `step` is 1 they are rows, one after another; otherwise they
/// are adjacent columns. The output is laid out as the input, and may be the input.
struct AxisLines {
  const float* input;
  float* output;
  size_t count;
  size_t length;
  size_t step;
};

/// A value for each element of a row, or for each column, or one for all. Null if there is none.
struct AffineTerm {
  const float* values = nullptr;
  bool is_scalar = false;
};

struct Affine {
  AffineTerm gamma{};
  AffineTerm beta{};
};

/// The terms of a softmax in float64, for each largest byte of a line and each byte up to that.
struct ByteExponentials {
  /// The least centred value.
  float lowest;
  float scale;
  float beta;
  Tensor terms;

  ByteExponentials(float lowest, float scale, float beta);

  /// Starts at the term of `lowest`.
  const double* row(float top) const {
    const auto place = static_cast<size_t>(top - lowest);
    return static_cast<const double*>(terms.data()) + place * (place + 1) / 2;
  }
};

struct NormalizeKernels {
  void (*softmax)(const AxisLines& lines, float beta);
  void (*log_softmax)(const AxisLines& lines, float beta);
  void (*unit_length)(const AxisLines& lines, float epsilon);
  void (*standardize)(const AxisLines& lines, float epsilon, Affine affine);
  /// Divides rows by the root of the mean square. `gamma` may be null.
  void (*unit_power)(const AxisLines& lines, float epsilon, const float* gamma);
  /// Gives each whole number its share of its line's weight. `weights` are whole numbers too, by
  /// the distance below the line's maximum; the last of `count` serves all further distances.
  void (*weighted_shares)(const AxisLines& lines, const float* weights, size_t count);
  /// These two work in place, and give the bits of the float64 formula.
  void (*exact_unit_length)(const AxisLines& lines, float epsilon);
  /// From centred bytes.
  void (*exact_log_softmax)(const AxisLines& lines, const ByteExponentials& table);
};

const NormalizeKernels& normalize_kernels(InstructionSet set);

}  // namespace lamina::cpu
