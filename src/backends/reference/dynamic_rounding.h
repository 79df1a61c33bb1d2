#pragma once

#include <algorithm>
#include <cmath>
#include <span>

#include "numerics/dynamic_range.h"

namespace lamina::reference {

inline DynamicRange range_of_values(std::span<const float> values) {
  float low = 0;
  float high = 0;
  for (const float value : values) {
    if (std::isnan(value)) return DynamicRange::of(value, value);
    low = std::min(low, value);
    high = std::max(high, value);
  }
  return DynamicRange::of(low, high);
}

/// Leaves the values that `DynamicQuantize`'s codes stand for.
inline void round_by_tensor(std::span<float> values) {
  const DynamicRange range = range_of_values(values);
  for (float& value : values)
    value = static_cast<float>(range.quantize(value) - range.zero_point) * range.scale;
}

}  // namespace lamina::reference
