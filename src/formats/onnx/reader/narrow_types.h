#pragma once

// The types of quantised values that Lamina's layers do not compute in. A wider type carries them.

#include <cstdint>
#include <string_view>

#include "lamina/constant_data.h"

namespace lamina::onnx {

struct NarrowType {
  /// As in `TensorProto.DataType`.
  int64_t number;
  int bits;
  /// Holds each of its values exactly.
  DataType carrier;
  double lowest;
  double highest;
  // For a float:
  int fraction_bits = 0;
  int exponent_bias = 0;
  bool has_infinity = false;
  /// If not, that code is NaN.
  bool has_negative_zero = true;

  std::string_view name() const;
  /// Values of this shape in the carrier, from the bytes that a file packs them in.
  ConstantData unpacked(const ConstantData& bytes, const Shape& shape) const;
};

/// Null for any other type.
const NarrowType* find_narrow_type(int64_t number);
const NarrowType* find_narrow_type(std::string_view name);

}  // namespace lamina::onnx
