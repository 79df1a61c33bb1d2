#pragma once

#include <cstdint>

namespace lamina::cpu {

/// How the codes of an 8-bit or 16-bit tensor stand for centred values, `q - zero_point`. It is
/// data rather than a template argument, so that one kernel serves the signed and the unsigned
/// type.
struct CodeFormat {
  /// The top bit of a signed type. Flipping it orders the codes as unsigned ones are ordered.
  int32_t flip = 0;
  int32_t zero_point = 0;
  /// Results are clamped to these centred values.
  float low = 0;
  float high = 255;

  /// What a flipped code exceeds its centred value by.
  int32_t offset() const { return zero_point + flip; }
};

}  // namespace lamina::cpu
