#pragma once

// The fixed-point arithmetic of TFLite's integer LSTMs. "Qm.n" is an int16 with m integer and n
// fractional bits.

#include <algorithm>
#include <cstdint>
#include <limits>

namespace lamina::fixed_point {

template <class T>
constexpr T saturate(int64_t value) {
  return static_cast<T>(
      std::clamp<int64_t>(value, std::numeric_limits<T>::min(), std::numeric_limits<T>::max()));
}

/// `value / 2^bits`, rounding halves away from zero.
constexpr int64_t shift_right(int64_t value, int bits) {
  const int64_t half = (int64_t{1} << bits) / 2;
  return value < 0 ? -((half - value) >> bits) : (value + half) >> bits;
}

/// The upper half of `2 * a * b`, rounding halves up: the product of two fixed-point numbers, which
/// has the integer bits of both.
template <class T>
constexpr T multiply(T a, T b) {
  constexpr int kBits = std::numeric_limits<T>::digits;
  return saturate<T>(((int64_t{a} * b) + (int64_t{1} << (kBits - 1))) >> kBits);
}

/// The factor `mantissa * 2^(exponent - 31)`.
struct Multiplier {
  int32_t mantissa = 0;
  int exponent = 0;

  /// For a factor that is not negative.
  static Multiplier of(double factor);
  /// About `1 / sqrt(value)`.
  static Multiplier inverse_root(int32_t value);

  /// Rounds twice: after the product, and after the shift.
  int32_t operator()(int32_t value) const {
    const auto raised = saturate<int32_t>(int64_t{value} << std::clamp(exponent, 0, 31));
    return static_cast<int32_t>(shift_right(multiply(raised, mantissa), std::max(-exponent, 0)));
  }
};

/// From Q3.12 to Q0.15.
int16_t sigmoid(int16_t x);
/// From 0 to 6 integer bits to Q0.15.
int16_t tanh(int16_t x, int integer_bits);

}  // namespace lamina::fixed_point
