#pragma once

#include <cstddef>
#include <cstdint>

#include "cpu/products/epilogue.h"
#include "cpu/products/panel.h"
#include "cpu/simd/instruction_set.h"

namespace lamina::cpu {

/// How an 8-bit tensor's bytes stand for centred values: `(byte ^ flip) - offset`, read as
/// unsigned. Flipping the top bit lets one kernel serve both int8 and uint8.
struct ByteCoding {
  uint8_t flip = 0;
  int16_t offset = 0;

  static ByteCoding of(Format format, int32_t zero_point) {
    const uint8_t flip = format == Format::Int8 ? 0x80 : 0;
    return {flip, static_cast<int16_t>(zero_point + flip)};
  }
  /// The same values as `Format::ProductByte`.
  ByteCoding for_products() const { return {kNeon ? 0x80 : 0, offset}; }
  uint8_t product_flip() const { return flip ^ for_products().flip; }
  int32_t product_zero_point() const { return offset - for_products().flip; }
  uint8_t zero_byte() const { return static_cast<uint8_t>(offset ^ flip); }
  ByteRounding rounding(const Bounds& centred) const {
    return ByteRounding::of(flip != 0, zero_byte(), centred.low, centred.high);
  }
};

/// A maximum over windows along a row.
struct MaxLine {
  size_t channels;  ///< At least one vector.
  size_t input_width;
  size_t output_width;
  size_t window;
  size_t stride;
  size_t pad_before;  ///< Less than the window, which never lies wholly in padding.
};

/// One vector of columns of a matrix of bytes that lies row by row, and its place in a panel.
struct ByteColumns {
  const uint8_t* from;
  size_t row_step;
  size_t rows;
  uint8_t flip;  ///< What makes the bytes signed.
  std::byte* to;
  size_t step_bytes;
};

/// The passes that join the tiles of a chain. They touch nothing beyond their arguments.
struct RowKernels {
  void (*widen)(const uint8_t* from, ByteCoding coding, int16_t* to, size_t count);
  void (*widen_to_floats)(const uint8_t* from, ByteCoding coding, float* to, size_t count);
  /// Gives `byte ^ bits`.
  void (*flip)(const uint8_t* from, uint8_t bits, uint8_t* to, size_t count);
  void (*narrow)(const int16_t* from, ByteCoding coding, uint8_t* to, size_t count);
  /// Of at least one vector. Any of the four may be the same.
  void (*max_of_rows)(const float* a, const float* b, const float* c, float* to, size_t count);
  void (*max_along_row)(const float* from, const MaxLine& line, float* to);
  /// Gives floats the epilogue that a product would. Each pixel has at least one vector of
  /// channels.
  void (*finish)(const float* from, size_t channels, size_t pixels, const Epilogue& epilogue,
                 const Destination& to);
  /// Appends zeros to each pixel, which has at least one vector of channels.
  void (*pad_channels)(const float* from, size_t channels, float* to, size_t padded, size_t pixels);
  /// Quantises `rows` rows, `step` apart, for a product with these weights.
  void (*quantize_blocks)(const float* from, size_t step, size_t rows, const CodeLayout& weights,
                          InputBlock* to);
  /// The least and the greatest of the values and zero. A NaN makes one of them NaN.
  Bounds (*find_bounds)(const float* values, size_t count);
  /// These two quantise by a range, to `UInt8` or `ProductByte`, or to `CentredInt16`.
  void (*quantize_to_bytes)(const float* from, DynamicRange range, Format format, uint8_t* to,
                            size_t count);
  void (*quantize_to_int16)(const float* from, DynamicRange range, int16_t* to, size_t count);
  /// Packs four rows of each column into a word, and gives each column's sum.
  void (*pack_in_fours)(const ByteColumns& columns, int32_t* sums);
};

const RowKernels& row_kernels(InstructionSet set);

}  // namespace lamina::cpu
