#pragma once

#include <cstddef>
#include <vector>

#include "cpu/simd/butterflies.h"
#include "lamina/tensor.h"

namespace lamina::cpu {

/// The tables for a forward Fourier transform of complex numbers. A length with a prime factor
/// above 5 is done by Bluestein's method, as a convolution of a longer length that has none.
class ComplexTransform {
 public:
  ComplexTransform(size_t length, InstructionSet set);

  /// How many floats each plane that `run` is given must hold.
  size_t room() const { return size_; }
  /// Overwrites both, and returns the one that holds the result.
  Planes run(Planes values, Planes spare) const;

 private:
  void plan_passes();
  void plan_convolution();
  /// Leaves the result in `values`, exchanging the two as needed.
  void run_passes(Planes& values, Planes& spare) const;

  const ButterflyKernels& kernels_;
  size_t length_;
  /// The length of the passes.
  size_t size_;
  std::vector<ButterflyPass> passes_;
  Tensor twiddles_;
  /// Each [parts, values].
  Tensor chirp_;
  Tensor filter_;
};

}  // namespace lamina::cpu
