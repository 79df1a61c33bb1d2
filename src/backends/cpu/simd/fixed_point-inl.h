// backend/fixed_point.h on vectors, bit for bit. Included once for each target, after
// <hwy/highway.h>.
#if defined(LAMINA_CPU_FIXED_POINT_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LAMINA_CPU_FIXED_POINT_INL_H
#undef LAMINA_CPU_FIXED_POINT_INL_H
#else
#define LAMINA_CPU_FIXED_POINT_INL_H
#endif

#include "cpu/simd/lanes-inl.h"
#include "numerics/fixed_point.h"

HWY_BEFORE_NAMESPACE();
namespace lamina::cpu::HWY_NAMESPACE::simd::fixed {

inline constexpr hn::ScalableTag<int16_t> kI16;
using Shorts = hn::Vec<hn::ScalableTag<int16_t>>;

HWY_INLINE Shorts shorts(int16_t value) { return hn::Set(kI16, value); }
HWY_INLINE Shorts times(Shorts a, Shorts b) { return hn::MulFixedPoint15(a, b); }
HWY_INLINE Shorts doubled(Shorts x) { return hn::SaturatedAdd(x, x); }

/// Rounds halves away from zero. `bits` is positive, and adding a half must not overflow.
template <class V>
HWY_INLINE V shift_right(V value, int bits) {
  using D = hn::DFromV<V>;
  const V half = hn::Set(D(), static_cast<hn::TFromD<D>>(1 << (bits - 1)));
  return hn::ShiftRightSame(hn::Add(hn::Add(value, half), hn::BroadcastSignBit(value)), bits);
}

HWY_INLINE Shorts exp_near_zero(Shorts x) {
  const Shorts at_centre = shorts(28918);
  const Shorts d = hn::Add(x, shorts(1 << 12));
  const Shorts square = times(d, d);
  const Shorts higher = hn::Add(shift_right(times(square, square), 2), times(square, d));
  const Shorts series = hn::Add(d, shift_right(hn::Add(times(higher, shorts(10923)), square), 1));
  return hn::SaturatedAdd(at_centre, times(at_centre, series));
}

/// e^-|x|, for an x that is not zero.
HWY_INLINE Shorts exp_of_minus(Shorts x, int integer_bits) {
  constexpr int16_t kFactors[] = {25520, 19875, 12055, 4435, 600, 11};
  const int quarter_bit = 13 - integer_bits;
  // Right even for the least x, whose magnitude wraps.
  const Shorts less_one = hn::Sub(hn::Abs(x), shorts(1));
  const Shorts quarters = hn::ShiftRightSame(less_one, quarter_bit);
  const Shorts rest =
      hn::Not(hn::And(less_one, shorts(static_cast<int16_t>((1 << quarter_bit) - 1))));
  Shorts result = exp_near_zero(hn::ShiftLeftSame(rest, integer_bits));
  LAMINA_UNROLL
  for (int bit = 0; bit < 6; ++bit) {
    result = hn::IfThenElse(hn::TestBit(quarters, shorts(static_cast<int16_t>(1 << bit))),
                            times(result, shorts(kFactors[bit])), result);
  }
  return hn::IfThenElseZero(hn::Lt(quarters, shorts(1 << 6)), result);
}

HWY_INLINE Shorts two_over_one_plus(Shorts x) {
  const Shorts d = hn::Add(hn::ShiftRight<1>(x), shorts(1 << 14));
  Shorts inverse = hn::Add(shorts(23130), times(d, shorts(-15420)));
  LAMINA_UNROLL
  for (int step = 0; step < 3; ++step) {
    const Shorts error = hn::Sub(shorts(1 << 13), times(d, inverse));
    inverse = hn::Add(inverse, hn::ShiftLeft<2>(times(inverse, error)));
  }
  return inverse;
}

HWY_INLINE Shorts sigmoid(Shorts x) {
  const Shorts upper = doubled(two_over_one_plus(exp_of_minus(x, 3)));
  const Shorts result =
      hn::IfThenElse(hn::Lt(x, shorts(0)), hn::Sub(shorts(INT16_MAX), upper), upper);
  return hn::IfThenElse(hn::Eq(x, shorts(0)), shorts(1 << 14), result);
}

HWY_INLINE Shorts tanh(Shorts x, int integer_bits) {
  const Shorts ratio = two_over_one_plus(exp_of_minus(x, integer_bits + 1));
  const Shorts size = doubled(doubled(hn::Sub(ratio, shorts(1 << 13))));
  return hn::IfThenZeroElse(hn::Eq(x, shorts(0)),
                            hn::IfThenElse(hn::Lt(x, shorts(0)), hn::Neg(size), size));
}

/// A Multiplier for results that go on to saturate to 16 bits. It is exact up to 2^19, and gives
/// something between that and 2^20 beyond, so that sums of its results cannot overflow.
class Rescale {
 public:
  HWY_INLINE explicit Rescale(const fixed_point::Multiplier& multiplier)
      : mantissa_(hn::Set(kI32, multiplier.mantissa)),
        left_(std::clamp(multiplier.exponent, 0, kBits)),
        right_(std::max(-multiplier.exponent, 0)) {
    const int64_t limit = int64_t{1} << std::clamp(kBits - multiplier.exponent, 0, 31);
    low_ = hn::Set(kI32, static_cast<int32_t>(-limit));
    high_ = hn::Set(kI32, fixed_point::saturate<int32_t>(limit));
  }

  HWY_INLINE Ints operator()(Ints value) const {
    const hn::ScalableTag<uint32_t> words;
    const Ints product = multiply(hn::ShiftLeftSame(hn::Min(hn::Max(value, low_), high_), left_));
    const auto size =
        hn::Add(hn::BitCast(words, hn::Abs(product)), hn::Set(words, 1U << right_ >> 1));
    const Ints sign = hn::BroadcastSignBit(product);
    return hn::Sub(hn::Xor(hn::BitCast(kI32, hn::ShiftRightSame(size, right_)), sign), sign);
  }

 private:
  static constexpr int kBits = 20;

  HWY_INLINE Ints multiply(Ints value) const {
    const hn::ScalableTag<uint64_t> longs;
    const auto rounded = [&](Ints even) LAMINA_INLINE_LAMBDA {
      return hn::Add(hn::BitCast(longs, hn::MulEven(even, mantissa_)), hn::Set(longs, 1U << 30));
    };
    const Ints odd = hn::BitCast(kI32, hn::ShiftRight<32>(hn::BitCast(longs, value)));
    return hn::OddEven(hn::BitCast(kI32, hn::ShiftLeft<1>(rounded(odd))),
                       hn::BitCast(kI32, hn::ShiftRight<31>(rounded(value))));
  }

  Ints mantissa_;
  Ints low_;
  Ints high_;
  int left_;
  int right_;
};

}  // namespace lamina::cpu::HWY_NAMESPACE::simd::fixed
HWY_AFTER_NAMESPACE();

#endif
