#include "numerics/fixed_point.h"

#include <array>
#include <cmath>
#include <cstdlib>

namespace lamina::fixed_point {
namespace {

/// Q0.15 has no 1, so its largest value stands in.
constexpr int32_t kOne = 32767;
constexpr int32_t kOneQ2 = 1 << 13;

int32_t times(int32_t a, int32_t b) {
  return multiply(static_cast<int16_t>(a), static_cast<int16_t>(b));
}

int32_t halved(int32_t value, int bits) { return static_cast<int32_t>(shift_right(value, bits)); }

/// e^x in Q0.15 for x in [-1/4, 0), by four terms of its series about -1/8.
int32_t exp_near_zero(int32_t x) {
  constexpr int32_t kAtCentre = 28918;
  constexpr int32_t kThird = 10923;
  const int32_t d = x + (1 << 12);
  const int32_t square = times(d, d);
  const int32_t higher = halved(times(square, square), 2) + times(square, d);
  const int32_t series = d + halved(times(higher, kThird) + square, 1);
  return saturate<int16_t>(kAtCentre + times(kAtCentre, series));
}

/// e^-x in Q0.15 for a positive x: a factor for each bit of its whole quarters, times the rest.
int32_t exp_of_minus(int32_t x, int integer_bits) {
  // e^-1/4, e^-1/2, e^-1, ... e^-8. From e^-16 on, they round to zero.
  constexpr std::array<int32_t, 6> kFactors{25520, 19875, 12055, 4435, 600, 11};
  const int quarter_bit = 13 - integer_bits;
  const int32_t quarters = (x - 1) >> quarter_bit;
  if (quarters >> kFactors.size() != 0) return 0;
  int32_t result = exp_near_zero(((quarters << quarter_bit) - x) << integer_bits);
  for (size_t bit = 0; bit < kFactors.size(); ++bit) {
    if (((quarters >> bit) & 1) != 0) result = times(result, kFactors[bit]);
  }
  return result;
}

/// 2 / (1 + x) in Q2.13 for x in Q0.15, by three of Newton's steps from 48/17 - 32/17 * d.
int32_t two_over_one_plus(int32_t x) {
  const int32_t d = halved(x + kOne, 1);
  int32_t inverse = 23130 + times(d, -15420);
  for (int step = 0; step < 3; ++step) {
    const int32_t error = kOneQ2 - times(d, inverse);
    inverse += saturate<int16_t>(times(inverse, error) * 4);
  }
  return inverse;
}

}  // namespace

Multiplier Multiplier::of(double factor) {
  int exponent = 0;
  // Anything larger saturates every product just the same.
  const double fraction = std::frexp(std::fmin(factor, 0x1p31), &exponent);
  int64_t mantissa = std::llround(fraction * 0x1p31);
  if (mantissa == int64_t{1} << 31) {
    mantissa /= 2;
    ++exponent;
  }
  return exponent < -31 ? Multiplier{} : Multiplier{static_cast<int32_t>(mantissa), exponent};
}

Multiplier Multiplier::inverse_root(int32_t value) {
  if (value <= 1) return {std::numeric_limits<int32_t>::max(), 0};
  // Scaled by a power of four into [1/4, 1) at 29 fractional bits.
  int exponent = -11;
  for (; value >= 1 << 29; value /= 4) --exponent;
  for (; value < 1 << 27; value *= 4) ++exponent;

  // Five of Newton's steps, x = 3/2 x - value/2 x^3, with three integer bits.
  const int32_t half_value = halved(value / 2, 1);
  int32_t x = 1 << 28;
  for (int step = 0; step < 5; ++step) {
    const auto cube = saturate<int32_t>(int64_t{multiply(multiply(x, x), x)} << 6);
    x = saturate<int32_t>((int64_t{multiply(3 << 27, x)} - multiply(half_value, cube)) << 3);
  }
  constexpr int32_t kRootOfHalf = 1518500250;
  x = multiply(x, kRootOfHalf);
  return exponent > 0 ? Multiplier{x << exponent, 0} : Multiplier{x, exponent};
}

int16_t sigmoid(int16_t x) {
  if (x == 0) return 1 << 14;
  const auto upper = saturate<int16_t>(two_over_one_plus(exp_of_minus(std::abs(x), 3)) * 2);
  return x > 0 ? upper : static_cast<int16_t>(kOne - upper);
}

int16_t tanh(int16_t x, int integer_bits) {
  if (x == 0) return 0;
  // One more integer bit doubles x: tanh x = 2 / (1 + e^-2x) - 1.
  const int32_t ratio = two_over_one_plus(exp_of_minus(std::abs(x), integer_bits + 1));
  const auto magnitude = saturate<int16_t>((ratio - kOneQ2) * 4);
  return x > 0 ? magnitude : static_cast<int16_t>(-magnitude);
}

}  // namespace lamina::fixed_point
