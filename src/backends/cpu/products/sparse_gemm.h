#pragma once

#include <cstddef>

#include "cpu/products/gemm.h"
#include "cpu/products/sparse_tiles.h"

namespace lamina::cpu {

/// Computes what a float `Gemm` would, from lists of the weights that are not zero.
class SparseGemm {
 public:
  SparseGemm(InstructionSet set, const Gemm& gemm);

  /// The share of the weights that are not zero. If a sample has few zeros, it is taken for 1.
  double density(const WeightSource& source) const;
  /// Whether it is faster than `gemm`, in calls of so many pixels.
  bool pays(double density, size_t pixels) const;

  /// False if the lists need more room than `gemm`'s packed weights.
  bool pack(const WeightSource& source, std::byte* packed) const;
  size_t work_bytes() const;
  void multiply(const Product& product) const;

 private:
  /// Of a run.
  Interval slab_depth(size_t slab) const;
  size_t row_floats() const { return kSparseVectors * lanes_; }
  /// The packed form has the first entry for each slab and vector, the lists, and the entries.
  size_t lists_offset() const { return slabs() * vectors_ * sizeof(uint32_t); }
  size_t entries_offset() const;
  size_t slabs() const { return gemm_.runs() * run_slabs_; }

  Gemm gemm_;
  MultiplySparse kernel_;
  size_t lanes_;
  size_t vectors_;
  size_t run_slabs_;
};

}  // namespace lamina::cpu
