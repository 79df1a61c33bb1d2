#pragma once

// The loops of a Fourier transform.

#include <cstddef>

#include "cpu/simd/instruction_set.h"

namespace lamina::cpu {

/// Complex numbers, with their real and their imaginary parts apart.
struct Planes {
  float* real;
  float* imaginary;

  Planes swapped() const { return {imaginary, real}; }
};

/// One pass of Stockham's method, which needs no reordering. Each of `stride` interleaved
/// transforms of `radix * groups` values becomes `radix` transforms of `groups` values.
struct ButterflyPass {
  /// 2 to 5.
  size_t radix;
  size_t groups;
  size_t stride;
  /// [radix - 1, parts, groups].
  const float* twiddles;
};

/// Only `multiply` may write where it reads.
struct ButterflyKernels {
  void (*pass)(const ButterflyPass& pass, Planes from, Planes to);
  /// From pairs of parts, and back with each part times a scale.
  void (*split)(const float* pairs, Planes to, size_t count);
  void (*join)(Planes from, float real_scale, float imaginary_scale, float* pairs, size_t count);
  /// Like `join`, for the `half + 1` frequencies of a real signal. `from` holds the transform of
  /// its even and odd samples as `half` complex numbers, and then the first again. `roots` is
  /// [parts, half + 1].
  void (*untangle)(Planes from, const float* roots, float real_scale, float imaginary_scale,
                   float* pairs, size_t half);
  void (*multiply)(const float* from, const float* factors, float* to, size_t count);
  /// By complex `factors` [parts, count].
  void (*rotate)(Planes from, const float* factors, Planes to, size_t count);
  void (*magnitudes)(const float* pairs, float* to, size_t count);
};

const ButterflyKernels& butterfly_kernels(InstructionSet set);

}  // namespace lamina::cpu
