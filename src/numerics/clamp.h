#pragma once

#include <algorithm>
#include <limits>
#include <optional>

#include "lamina/operation.h"

namespace lamina {

struct Bounds {
  float low = -std::numeric_limits<float>::infinity();
  float high = std::numeric_limits<float>::infinity();

  float operator()(float value) const { return std::min(std::max(value, low), high); }
  /// The one clamp that does this one and then `next`.
  Bounds then(const Bounds& next) const { return {next(low), next(high)}; }
  Bounds minus(float amount) const { return {low - amount, high - amount}; }
};

/// For two tensors of one 8-bit or 16-bit type: whether equal codes stand for equal values, which
/// no rounding merges with others.
bool have_same_codes(const TensorInfo& a, const TensorInfo& b);

/// Whether `lookup_table` covers the layer.
bool has_lookup_table(const Operation& operation);

/// The bounds, if all that a layer does is to clamp its input's stored values. For 8-bit data that
/// is any unary layer whose table turns out so.
std::optional<Bounds> clamp_of(const Operation& operation);

}  // namespace lamina
