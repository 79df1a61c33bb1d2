#pragma once

#include <cstddef>

#include "cpu/products/gemm.h"
#include "cpu/products/paired_tiles.h"

namespace lamina::cpu {

/// A float `Gemm` that takes most of its terms in pairs; see paired_tiles.h. It reads the same
/// panels, with each column scaled by a power of two, and a table of facts about them.
///
/// The terms that pairing adds and takes away again leave their rounding errors behind. So rows are
/// scaled to the size of the weights, and a row meets a panel in pairs only if those terms stay
/// small beside the true ones, in every column.
class PairedGemm {
 public:
  explicit PairedGemm(const Gemm& gemm);

  /// Whether a product is wide and deep enough that pairing can pay.
  static bool can_pay(InstructionSet set, const Gemm& gemm);
  /// Its time, where that of `gemm` is 1.
  static double cost(const Gemm& gemm);

  size_t table_bytes() const;
  /// If too few panels can pair, it packs as `gemm` does, and returns false.
  bool pack(const WeightSource& source, std::byte* packed, std::byte* table) const;
  /// What it needs after `unpaired_work_bytes`.
  size_t work_bytes() const;
  /// The same product for a kernel that reads the scaled weights in the ordinary way. It refers to
  /// `epilogue`, and takes the start of the work for itself.
  Product unpaired(const Product& product, const std::byte* table, Epilogue& epilogue) const;
  size_t unpaired_work_bytes() const { return 2 * columns_ * sizeof(float); }
  bool takes(const Product& product) const;
  void multiply(const Product& product, const std::byte* table) const;

 private:
  /// Where each part of the table lies, in floats.
  struct Layout {
    size_t terms;             // [slab][column], as the panels hold them
    size_t unscales;          // [column], likewise
    size_t channel_unscales;  // The same for each channel, and then as many zeros
    size_t profile;           // [depth]
    size_t targets;           // [slab]
    size_t allowances;        // [panel][slab]; negative in all slabs if the panel does not pair
    size_t end;
  };

  Interval slab_depth(size_t slab) const;
  /// As the packed weights hold them, in whole vectors.
  Interval packed_columns(size_t panel) const;
  const float* slab_of(const std::byte* packed, size_t panel, size_t slab) const;
  void gather(const Product& product, Interval pixels, Interval depth, const float** from,
              float* rows) const;

  Gemm gemm_;
  PairedKernels kernels_;
  size_t depth_;
  size_t slabs_;
  size_t columns_;
  size_t row_step_;
  size_t block_pixels_;
  Layout layout_{};
};

}  // namespace lamina::cpu
