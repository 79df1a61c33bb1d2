#pragma once

#include <cstddef>
#include <cstdint>

#include "cpu/simd/byte_rounding.h"
#include "cpu/simd/instruction_set.h"
#include "numerics/clamp.h"

namespace lamina::cpu {

/// How the dense kernels hold a tensor's elements. Between two kernels a quantised value is
/// centred: it is `q - zero_point`, so that padding is zero and products need no correction.
enum class Format : uint8_t {
  Float,
  Half,          ///< Only for weights.
  CentredFloat,  ///< What depthwise convolutions may read: their sums are small enough to be exact.
  CentredInt16,  ///< What quantised matrix products read.
  Int32,         ///< Sums that are not requantised.
  Int8,
  UInt8,
  /// What products of bytes read: int8 for `sdot`, and uint8 for `vpdpbusd`. The other type is
  /// moved by 128. These are not centred.
  ProductByte,
};

constexpr size_t size_of(Format format) {
  if (format == Format::Int8 || format == Format::UInt8 || format == Format::ProductByte) return 1;
  return format == Format::CentredInt16 || format == Format::Half ? 2 : 4;
}

/// Whether an epilogue can give a quantised result in `format`.
constexpr bool can_requantize_to(Format format) {
  return format == Format::CentredFloat || format == Format::CentredInt16 || size_of(format) == 1;
}

/// An activation that is not a clamp.
enum class Curve : uint8_t { None, Prelu, HardSwish };

/// What happens to a tile of sums before it leaves the registers, in the order of the fields. Each
/// array has a value for every output channel. A quantised result uses only `scales` and `bounds`,
/// which are then whole numbers, and is rounded last.
struct Epilogue {
  Format format = Format::Float;
  ByteRounding bytes{};  ///< For a format of one byte, in place of `bounds`.
  const float* scales = nullptr;
  const float* shifts = nullptr;  ///< Present with `scales` in a float epilogue.
  bool clamps_before_residual = false;
  Bounds bounds_before_residual{};
  Curve curve = Curve::None;
  const float* slopes = nullptr;
  Bounds bounds{};  ///< Unless there is a curve.
};

/// Where a kernel's first pixel goes.
struct Destination {
  void* data = nullptr;
  const float* residual = nullptr;  ///< Added before the curve; laid out as `data` is.

  Destination advanced(size_t elements, Format format) const {
    return {static_cast<std::byte*>(data) + elements * size_of(format),
            residual == nullptr ? nullptr : residual + elements};
  }
};

}  // namespace lamina::cpu
