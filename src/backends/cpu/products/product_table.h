// The one table of matrix-product kernels. Dispatch, the tests and the micro-benchmark read it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

#include "cpu/simd/instruction_set.h"

namespace lamina::cpu {

/// The operand types of a matrix product.
enum class OperandTypes : uint8_t {
  Float,
  Int32,       ///< Plain integers, whose sums wrap.
  Int16,       ///< Centred 8-bit values, widened once so that the inner loop only multiplies.
  Int16Int8,   ///< The same with centred int8 weights, in wide panels for a single row.
  Int16Bytes,  ///< The same with weights as for `Bytes`, which are widened as they are read.
  Bytes,       ///< `Format::ProductByte` times signed bytes, both with zero points.
  InHalves,    ///< Floats, which are rounded to half precision and multiplied in it.
  // The rest take floats, and keep their weights as a `CodeLayout` says.
  Halves,
  BFloats,
  Codes4,
  Codes8,
  // These two first quantise the floats by block.
  BlocksByCodes4,
  BlocksByCodes8,
};

/// What the lanes of a vector stand for.
enum class ProductForm : uint8_t {
  Matrix,      ///< Columns, which all meet the same input.
  AlongDepth,  ///< Steps in depth, for products with too few columns to fill a vector.
  TwoSteps,    ///< Half as many columns, each at two steps in depth.
  ByChannel,   ///< Columns that each meet an input of their own, as in a depthwise convolution.
};

constexpr bool is_compressed(OperandTypes operands) { return operands >= OperandTypes::Halves; }

constexpr bool quantizes_blocks(OperandTypes operands) {
  return operands >= OperandTypes::BlocksByCodes4;
}

/// Whether a panel begins with `ColumnTerms`.
constexpr bool has_column_terms(OperandTypes operands) {
  return operands == OperandTypes::Bytes || operands == OperandTypes::Int16Bytes;
}

/// The size of an element of the left operand.
constexpr size_t input_bytes(OperandTypes operands) {
  if (operands <= OperandTypes::Int32 || operands >= OperandTypes::InHalves) return 4;
  return operands == OperandTypes::Bytes ? 1 : 2;
}

/// The size of a packed weight.
constexpr size_t weight_bits(OperandTypes operands) {
  using enum OperandTypes;
  if (operands <= Int32) return 32;
  if (operands == Codes4 || operands == BlocksByCodes4) return 4;
  return operands == Int16 || operands == InHalves || operands == Halves || operands == BFloats ? 16
                                                                                                : 8;
}

struct PanelPacking;
struct PanelProduct;

struct ProductKernel {
  /// The usual register tile. Its vectors are those of a panel of packed weights.
  struct Tile {
    size_t pixels;
    size_t vectors;
  };

  /// One pixel times `panels` panels of the tile's full width. It moves the product's weights and
  /// first channel past them.
  using MultiplyRow = void(PanelProduct&, size_t panels, size_t panel_bytes);

  std::string_view name;
  /// The least instruction set that runs it, among those with its width of vector.
  InstructionSet needs;
  OperandTypes operands;
  Tile tile;
  /// The elements of each column that a tile takes in one step in depth.
  size_t depth_step;
  /// The time of a product, where that of two floats is 1.
  double cost;
  void (*pack)(const PanelPacking&);
  void (*multiply)(const PanelProduct&);
  ProductForm form = ProductForm::Matrix;
  MultiplyRow* multiply_row = nullptr;
  /// Converts a block of pixels into `PanelProduct::work`, before it meets its first panel.
  void (*convert)(const PanelProduct&) = nullptr;
};

/// The rows for `set`'s width of vector, some of which may need a later set. Of those that have the
/// same operands and form, the later is the faster.
std::span<const ProductKernel> product_table(InstructionSet set);

/// The fastest row that `set` runs; null if none has these operands.
const ProductKernel* product_kernel(InstructionSet set, OperandTypes operands,
                                    ProductForm form = ProductForm::Matrix);

/// The fastest operands for 8-bit matrices whose left one has a single zero point.
OperandTypes quantized_operands(InstructionSet set);

}  // namespace lamina::cpu
