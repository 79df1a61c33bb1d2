#pragma once

// How a backend turns a quantised layer's sums into stored values. See docs/numerics.md.

#include <cstdint>
#include <span>

#include "lamina/enum.h"
#include "lamina/export.h"
#include "lamina/operation.h"
#include "lamina/settings.h"

namespace lamina {

LAMINA_ENUM(Rounding,
            Lamina,           // The written formulas, to the bit.
            FixedPointOnce,   // `FixedPointScale::once` in products, and one step elsewhere.
            FixedPointTwice,  // The same with `FixedPointScale::twice`.
            WithinOneStep)

/// What the entry "Rounding" says, or `Lamina` if there is none. Throws InvalidArgument if it names
/// no rule.
LAMINA_API Rounding rounding_of(std::span<const Setting> settings);

/// Whether the rule lets the layer's quantised results lie one step from those that CpuRef gives
/// with the same option `Rounding`. Otherwise they are the same bits.
LAMINA_API bool may_be_a_step_off(Rounding rule, const Operation& operation);

/// The factor `multiplier * 2^(shift - 31)`, as integer hardware holds it.
struct LAMINA_API FixedPointScale {
  int32_t multiplier = 0;
  int32_t shift = 0;

  /// The nearest to a factor that is not negative.
  static FixedPointScale of(double factor);
  /// From a sum of products of two tensors to the output's units.
  static FixedPointScale of_product(float a, float b, float output) {
    return of(static_cast<double>(a) * b / output);
  }

  /// Rounds the whole product, with halves going up.
  int32_t once(int32_t sum) const;
  /// Keeps the product's upper 32 bits, with halves going up, and then shifts them, with halves
  /// going away from zero.
  int32_t twice(int32_t sum) const;
};

}  // namespace lamina
