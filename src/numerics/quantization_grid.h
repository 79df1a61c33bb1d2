#pragma once

#include <algorithm>
#include <cmath>

#include "lamina/layers/conversion.h"

namespace lamina {

/// The values that FakeQuantization rounds to: steps of `scale` from `min` to `max`, with zero
/// among them. TensorFlow defines them in float32, which decides the values near a tie.
struct QuantizationGrid {
  float min;
  float max;
  float scale;

  static QuantizationGrid of(const FakeQuantization& layer) {
    const float lowest = layer.narrow_range ? 1 : 0;
    const auto highest = static_cast<float>((1 << layer.bits) - 1);
    const float scale = (layer.max - layer.min) / (highest - lowest);
    const float zero_point = std::round(std::clamp(lowest - (layer.min / scale), lowest, highest));
    return {(lowest - zero_point) * scale, (highest - zero_point) * scale, scale};
  }
};

}  // namespace lamina
