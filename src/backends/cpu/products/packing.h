// Rearranges a product's right operand for a row of the table of products.
#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <span>

#include "cpu/products/panel.h"
#include "cpu/products/share.h"

namespace lamina::cpu {

inline constexpr size_t kOneRun[] = {0};

/// Where the right operand's elements lie before they are packed. Distances are in elements, and
/// one of the two steps is 1.
struct WeightSource {
  const void* data = nullptr;
  size_t depth_step = 0;
  size_t column_step = 0;
  /// Codes of either size are `Int8` if they are signed, and else `UInt8`.
  Format format = Format::Float;
  std::span<const size_t> run_starts = kOneRun;
  std::span<const int32_t> zero_points{};  ///< For 8-bit data: one, or one for each column.
  /// For codes: one for each block and column, in the order of the codes. Either may be null.
  const float* block_scales = nullptr;
  const uint8_t* block_zero_points = nullptr;
};

/// From a list of none, one for all, or one for each.
inline int32_t zero_point_of(std::span<const int32_t> zero_points, size_t index) {
  return zero_points.empty() ? 0 : zero_points[zero_points.size() == 1 ? 0 : index];
}

/// The most columns that a vector of weights stands for.
inline size_t column_lanes(InstructionSet set, ProductForm form) {
  return float_lanes(set) / (form == ProductForm::TwoSteps ? 2 : 1);
}

/// The columns that a vector of them takes in each step of a panel.
inline size_t packed_columns(ProductForm form, size_t columns, size_t lanes) {
  return form == ProductForm::AlongDepth ? std::min(std::bit_ceil(columns), lanes) : lanes;
}

/// One panel to pack. It is all zeros already if the product is narrower than a vector.
struct PanelPacking {
  InstructionSet set;
  const ProductKernel& kernel;
  const WeightSource& source;
  const CodeLayout& codes;
  size_t columns;  ///< Of the whole product.
  size_t run_length;
  Interval vectors;
  std::byte* to;

  size_t lanes() const { return column_lanes(set, kernel.form); }

  /// The last vector steps back to end with the columns.
  Interval columns_of(size_t vector) const {
    const size_t count = std::min(lanes(), columns);
    const size_t first = std::min((vectors.begin + vector) * lanes(), columns - count);
    return {first, first + count};
  }
};

/// A step of such a panel holds `depth_step` elements of each column in turn, with zeros after the
/// end of a run. Only NEON's 16-bit steps hold the first element of every column, and then the
/// second.
void pack_words(const PanelPacking& panel);
void pack_along_depth(const PanelPacking& panel);
void pack_integers(const PanelPacking& panel);
/// For NEON: each step holds the first two bytes of every column, and then the other two.
void pack_byte_pairs(const PanelPacking& panel);

/// These follow the `CodeLayout`.
void pack_halves(const PanelPacking& panel);
void pack_codes(const PanelPacking& panel);

}  // namespace lamina::cpu
