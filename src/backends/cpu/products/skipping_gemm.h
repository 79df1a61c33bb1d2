#pragma once

#include <cstddef>

#include "cpu/products/gemm.h"
#include "cpu/products/skipping_tiles.h"

namespace lamina::cpu {

/// A float `Gemm` that skips the zeros in its left operand. It reads the same packed weights, and
/// adds the terms in the same order.
class SkippingGemm {
 public:
  SkippingGemm(InstructionSet set, const Gemm& gemm);

  /// Whether a product is wide and deep enough that skipping can pay.
  static bool can_pay(InstructionSet set, const Gemm& gemm);
  /// The most shares of the columns that each run at full speed.
  static size_t shares(const Gemm& gemm);

  /// Its time, where that of `gemm` is 1, going by the zeros in a sample of the data.
  double cost(const Product& product) const;
  size_t work_bytes() const;
  void multiply(const Product& product) const;

 private:
  size_t vectors_of(size_t panel) const;
  /// The leading panels that one tile takes. If they have too few vectors, it is the dense tile.
  Interval first_group(Interval panels) const;

  Gemm gemm_;
  SkippingKernels kernels_;
  size_t lanes_;
  size_t most_vectors_;
  size_t most_slabs_;
  size_t block_pixels_;
};

}  // namespace lamina::cpu
