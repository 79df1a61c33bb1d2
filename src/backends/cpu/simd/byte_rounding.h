#pragma once

#include <cstdint>

namespace lamina::cpu {

/// How centred whole numbers become bytes: `clamp(value + zero, low, high) ^ flip`. Narrowing
/// saturates to int8, which for most tensors is all the clamping that they need.
struct ByteRounding {
  int16_t zero = 0;
  int8_t low = INT8_MIN;
  int8_t high = INT8_MAX;
  uint8_t flip = 0;
  bool saturation_suffices = true;

  /// `zero_byte` stands for zero. The bounds are centred, and within the type's range.
  static ByteRounding of(bool is_signed, uint8_t zero_byte, float low, float high) {
    const uint8_t flip = is_signed ? 0 : 0x80;
    const int zero = (zero_byte ^ flip ^ 0x80) - 0x80;
    const auto limit = [&](float bound) {
      return static_cast<int8_t>(static_cast<int>(bound) + zero);
    };
    return {static_cast<int16_t>(zero), limit(low), limit(high), flip,
            is_signed && limit(low) == INT8_MIN && limit(high) == INT8_MAX};
  }
};

}  // namespace lamina::cpu
