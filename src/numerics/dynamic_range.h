// How a tensor of floats is quantised during a run. docs/numerics.md has the formulas.
#pragma once

#include <algorithm>
#include <cmath>
#include <limits>

#include "lamina/backend/quantized.h"

namespace lamina {

/// `InputQuantization::ByBlock` gives so many values of a row one scale.
inline constexpr size_t kInputBlock = 32;

/// So many products of two centred bytes fit a sum in int32, which 255 * 255 * 33,026 would pass.
inline constexpr int64_t kMostDynamicTerms = int64_t{1} << 15;

/// The scale that spans `range` in `steps` steps; NaN unless the range is finite.
inline float scale_spanning(float range, float steps) {
  return std::max(range / steps, std::numeric_limits<float>::min()) + (range * 0);
}

/// What `DynamicQuantize` makes of a tensor's range.
struct DynamicRange {
  float scale = 1;
  int32_t zero_point = 0;

  /// `low` is at most 0 and `high` at least 0, unless one is NaN.
  static DynamicRange of(float low, float high) {
    if (low == high) return {};
    const float scale = scale_spanning(high - low, 255);
    return {scale, Store{0, 0, UINT8_MAX}(-low / scale)};
  }

  int32_t quantize(float value) const { return Store{zero_point, 0, UINT8_MAX}(value / scale); }
};

}  // namespace lamina
