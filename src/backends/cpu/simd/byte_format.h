#pragma once

#include <cstdint>

namespace lamina::cpu {

/// How the bytes of an int8 or uint8 tensor stand for centred values, `q - zero_point`. It is data
/// rather than a template argument, so that one kernel serves both types.
struct ByteFormat {
  /// 0x80 for int8: flipping the top bit orders its bytes as uint8 are ordered.
  int32_t flip = 0;
  int32_t zero_point = 0;
  /// Results are clamped to these centred values.
  float low = 0;
  float high = 255;

  /// What a flipped byte exceeds its centred value by.
  int32_t offset() const { return zero_point + flip; }
};

}  // namespace lamina::cpu
