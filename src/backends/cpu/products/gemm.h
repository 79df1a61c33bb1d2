#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "cpu/products/epilogue.h"
#include "cpu/products/packing.h"
#include "cpu/products/panel.h"
#include "cpu/products/share.h"
#include "cpu/simd/instruction_set.h"

namespace lamina::cpu {

/// One use of a Gemm. Channels count from the start of the biases, the epilogue's arrays and the
/// destination's pixel; the product's columns begin at `first_channel`.
struct Product {
  const Windows* windows;
  const void* input;
  size_t pixels;
  const std::byte* weights;
  const void* biases;
  const Epilogue* epilogue;
  Destination destination;
  size_t output_step;
  size_t first_channel = 0;
  Share columns{};
  /// The first panel of the product that follows, to fetch during the last of this one.
  const std::byte* next_weights = nullptr;
  int32_t input_zero_point = 0;     ///< For `OperandTypes::Bytes`.
  Dequantization dequantization{};  ///< For integer operands and an epilogue of floats.
  std::byte* work = nullptr;        ///< `Gemm::work_bytes` of scratch, aligned to 64.
  size_t first_pixel = 0;           ///< Of the windows, where `input` is that of pixel 0.
  bool is_centred = false;          ///< Whether the weights are known to have no zero points.

  /// The same product of floats, for some of its pixels.
  Product part(Interval some) const {
    Product result = *this;
    result.first_pixel += some.begin;
    result.pixels = some.size();
    result.destination = destination.advanced(some.begin * output_step, Format::Float);
    return result;
  }
};

/// Writes where the window of each of these pixels starts, in a product of floats.
void find_windows(const Product& product, Interval pixels, const float** starts);

/// For a product of floats or 8-bit values, which as a matrix would have these operands. Along the
/// depth they are `Float` or `Int16` instead.
ProductForm fastest_form(InstructionSet set, OperandTypes operands, size_t columns,
                         size_t run_length, size_t runs = 1);

/// A matrix product on one thread, with a right operand that is packed into panels of two to four
/// vectors of columns. Its depth is `runs` runs of `run_length`, as in Windows.
///
/// A float product touches nothing outside its operands. An integer one may read, and ignores, what
/// follows a run of the left operand: to a whole pair of 16-bit values, or eight bytes.
class Gemm {
 public:
  Gemm(InstructionSet set, OperandTypes operands, size_t columns, size_t run_length,
       size_t runs = 1, ProductForm form = ProductForm::Matrix);
  /// For compressed weights, whose left operand is a plain matrix.
  Gemm(InstructionSet set, OperandTypes operands, size_t columns, size_t depth,
       const CodeBlocks& blocks);

  const ProductKernel& kernel() const { return *kernel_; }
  size_t columns() const { return columns_; }
  size_t runs() const { return runs_; }
  size_t run_length() const { return run_length_; }
  /// The time that a vector of columns takes for one pixel, counted in float multiply-adds.
  double cost() const { return kernel_->cost * static_cast<double>(depth_); }
  size_t work_bytes(size_t pixels) const;
  /// The depth that a run takes in the packed weights.
  size_t packed_run_length() const { return round_up(run_length_, kernel_->depth_step); }

  /// A multiple of 64. Packed weights are read fastest from memory aligned likewise.
  size_t packed_bytes() const { return round_up(vectors_ * vector_bytes_, 64); }
  /// The most shares that the columns can be split into.
  size_t panels() const { return panels_; }
  Interval columns_of(Share share) const;
  Interval bytes_of(Share share) const;

  /// Packs the columns that `multiply` reads for the same share.
  void pack(const WeightSource& source, std::byte* packed, Share columns = {}) const;
  void multiply(const Product& product) const;

  /// Plain float matrices: `out = a x weights + biases`. Steps count the elements from one row to
  /// the next, and `biases` may be null.
  void multiply(const float* a, size_t a_step, size_t rows, const std::byte* weights,
                const float* biases, float* out, size_t out_step) const;

 private:
  Interval vectors_of(size_t panel) const;
  Interval vectors_of(Share share) const;

  bool can_decode(const PanelProduct& panel) const;
  /// Takes the leading panels that have the tile's full width, and returns the next.
  size_t multiply_row(const Product& product, PanelProduct& panel, Interval panels) const;
  void multiply_block(const Product& product, PanelProduct& panel) const;

  const ProductKernel* kernel_;
  InstructionSet set_;
  OperandTypes operands_;
  size_t lanes_;
  size_t columns_;
  size_t runs_;
  size_t run_length_;
  size_t depth_;  // With each run padded to whole steps.
  size_t vectors_;
  size_t vector_bytes_;
  size_t panels_;
  size_t panel_vectors_;
  size_t wide_panels_;  // These have one vector more.

  size_t block_pixels_;
  CodeLayout codes_{};
};

}  // namespace lamina::cpu
