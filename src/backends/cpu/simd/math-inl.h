// Transcendental functions, within 4 ULP unless one says otherwise. NaN gives NaN, and denormal
// results may be zero. The polynomials are minimax fits, lowest power first. Included once for each
// target, after <hwy/highway.h>.
#if defined(LAMINA_CPU_MATH_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LAMINA_CPU_MATH_INL_H
#undef LAMINA_CPU_MATH_INL_H
#else
#define LAMINA_CPU_MATH_INL_H
#endif

#include <limits>

#include "cpu/simd/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lamina::cpu::HWY_NAMESPACE::simd {

inline constexpr float kInfinity = std::numeric_limits<float>::infinity();
inline constexpr float kLog2E = 1.44269504F;
// Floats of this size are whole numbers, so adding it rounds, and leaves a biased exponent.
inline constexpr float kRoundingShift = 0x1.8p23F + 127;
// ln 2 in two parts. The first has so few bits that its product with an exponent is exact.
inline constexpr float kLn2High = 0x1.62e4p-1F;
inline constexpr float kLn2Low = 1.42860677e-6F;

HWY_INLINE Floats clamp(Floats x, float low, float high) {
  return at_most(at_least(x, splat(low)), splat(high));
}

HWY_INLINE Floats by_sign(Floats x, Floats if_negative, Floats otherwise) {
  return hn::IfThenElse(hn::Lt(x, hn::Zero(kF32)), if_negative, otherwise);
}
HWY_INLINE Floats minus_abs(Floats x) { return hn::Or(x, splat(-0.0F)); }

template <class... Higher>
HWY_INLINE Floats polynomial(Floats x, float lowest, Higher... higher) {
  if constexpr (sizeof...(higher) == 0) {
    return splat(lowest);
  } else {
    return hn::MulAdd(polynomial(x, higher...), x, splat(lowest));
  }
}

/// e^x as 2^n * (1 + rest).
struct Exponential {
  Ints biased;  ///< n + 127, in the low bits.
  Floats rest;
};

HWY_INLINE Exponential split_exponential(Floats x) {
  const Floats shift = splat(kRoundingShift);
  const Floats shifted = hn::MulAdd(x, splat(kLog2E), shift);
  const Floats n = hn::Sub(shifted, shift);
  const Floats r = hn::NegMulAdd(n, splat(kLn2Low), hn::NegMulAdd(n, splat(kLn2High), x));
  const Floats curve =
      polynomial(r, 0.49999997F, 0.166665435F, 0.0416672006F, 0.00836651865F, 0.00138825213F);
  return {hn::BitCast(kI32, shifted), hn::MulAdd(hn::Mul(r, r), curve, r)};
}

/// Gives zero for n = -127, which e^-88 has.
HWY_INLINE Floats power_of_two(Ints biased) { return hn::BitCast(kF32, hn::ShiftLeft<23>(biased)); }

/// For x <= 0.
HWY_INLINE Floats exp_of_negative(Floats x) {
  const Exponential e = split_exponential(at_least(x, splat(-88)));
  // Without a fused multiply-add, `power * rest` could underflow while the result is still normal.
  return hn::Mul(power_of_two(e.biased), hn::Add(e.rest, splat(1)));
}

/// 2^x, for x <= 0. It is quicker than e^x where a product's rounding in x does not matter.
HWY_INLINE Floats exp2_of_negative(Floats x) {
  const Floats bounded = at_least(x, splat(-127));
  const Floats shifted = hn::Add(bounded, splat(kRoundingShift));
  const Floats r = hn::Sub(bounded, hn::Sub(shifted, splat(kRoundingShift)));
  const Floats curve = polynomial(r, 1.0F, 0.693147004F, 0.240222424F, 0.0555073358F,
                                  0.00967151299F, 0.00132647261F);
  return hn::Mul(power_of_two(hn::BitCast(kI32, shifted)), curve);
}

/// e^x - 1, for x <= 0.
HWY_INLINE Floats expm1_of_negative(Floats x) {
  const Exponential e = split_exponential(at_least(x, splat(-88)));
  const Floats power = power_of_two(e.biased);
  return hn::MulAdd(power, e.rest, hn::Sub(power, splat(1)));
}

HWY_INLINE Floats exp(Floats x) {
#if HWY_TARGET == HWY_AVX3
  // One instruction scales by any power of two. A denormal result would be slow, so it is zero.
  const Exponential e = split_exponential(at_most(x, splat(89)));
  const Floats n = hn::Sub(hn::BitCast(kF32, e.biased), splat(kRoundingShift));
  const __mmask16 is_normal = _mm512_cmp_ps_mask(x.raw, splat(-87.34F).raw, _CMP_NLT_UQ);
  return {_mm512_maskz_scalef_ps(is_normal, hn::Add(e.rest, splat(1)).raw, n.raw)};
#else
  const Exponential e = split_exponential(clamp(x, -88, 89));
  // 2^128 is no float, though e^88.5 is. A positive x therefore takes its last doubling apart.
  const auto positive = hn::Gt(x, hn::Zero(kF32));
  const Ints biased = hn::Add(e.biased, hn::BitCast(kI32, hn::VecFromMask(kF32, positive)));
  const Floats result = hn::Mul(power_of_two(biased), hn::Add(e.rest, splat(1)));
  return hn::Add(result, hn::IfThenElseZero(positive, result));
#endif
}

/// ln(1 + f), for f from -1/2 to 1, as 2 * atanh(s).
HWY_INLINE Floats log1p_of_small(Floats f) {
  const Floats s = hn::Div(f, hn::Add(f, splat(2)));
  const Floats square = hn::Mul(s, s);
  const Floats curve = polynomial(square, 0.666664124F, 0.400216997F, 0.279991418F, 0.280244589F);
  // 2 * s is f - s * f, which leaves the leading term free of the division's rounding.
  return hn::NegMulAdd(s, hn::NegMulAdd(square, curve, f), f);
}

HWY_INLINE Floats log(Floats x) {
  // x = 2^n * m, with m from sqrt(1/2) to sqrt(2).
  constexpr int32_t kBitsOfSqrtHalf = 0x3F3504F3;
  // A denormal has no exponent to read until it is scaled up.
  const auto is_denormal = hn::Lt(x, splat(std::numeric_limits<float>::min()));
  const Ints bits = hn::BitCast(kI32, hn::IfThenElse(is_denormal, hn::Mul(x, splat(0x1p23F)), x));
  const Ints exponent = hn::ShiftRight<23>(hn::Sub(bits, hn::Set(kI32, kBitsOfSqrtHalf)));
  const Floats m = hn::BitCast(kF32, hn::Sub(bits, hn::ShiftLeft<23>(exponent)));
  const Floats n =
      hn::Sub(hn::ConvertTo(kF32, exponent), hn::IfThenElseZero(is_denormal, splat(23)));
  const Floats small = hn::MulAdd(n, splat(kLn2Low), log1p_of_small(hn::Sub(m, splat(1))));
  Floats result = hn::MulAdd(n, splat(kLn2High), small);
  result = hn::IfThenElse(hn::Lt(x, splat(kInfinity)), result, x);
  result = hn::IfThenElse(hn::Eq(x, hn::Zero(kF32)), splat(-kInfinity), result);
  return by_sign(x, hn::NaN(kF32), result);
}

HWY_INLINE Floats sigmoid(Floats x) {
  const Floats e = exp_of_negative(minus_abs(x));
  return hn::Div(by_sign(x, e, splat(1)), hn::Add(e, splat(1)));
}

HWY_INLINE Floats tanh(Floats x) {
  const Floats m = expm1_of_negative(minus_abs(hn::Add(x, x)));
  return hn::CopySign(hn::Div(m, hn::Add(m, splat(2))), x);
}

HWY_INLINE Floats erf(Floats x) {
  const Floats size = at_most(hn::Abs(x), splat(4));
  const Floats curve = polynomial(hn::Mul(x, x), 1.12837912F, -0.376123548F, 0.112804115F,
                                  -0.0267177075F, 0.00492478954F, -0.000566015602F);
  const Floats log_erfc = polynomial(hn::Sub(size, splat(1)), -1.84960556F, -2.63895845F,
                                     -0.843226969F, -0.0410259105F, 0.009026004F, -0.00115041982F);
  const Floats large = hn::CopySign(hn::Sub(splat(1), exp_of_negative(log_erfc)), x);
  return hn::IfThenElse(hn::Lt(size, splat(1)), hn::Mul(x, curve), large);
}

/// The normal distribution's cumulative probability, within 2 ULP of one. It is not relatively as
/// exact in the far left tail, and nor is 1 + erf(x).
HWY_INLINE Floats normal_probability(Floats x) {
  const Floats size = at_most(hn::Abs(x), splat(16));
  // Two short chains of dependent steps run faster than one long one.
  const Floats square = hn::Mul(size, size);
  const Floats even =
      polynomial(square, -1.0F, -0.45920819F, 0.00706342049F, -0.000186180216F, -2.83491295e-06F);
  const Floats odd =
      polynomial(square, -1.15110517F, -0.0524961799F, -0.000136936462F, 3.937769e-05F);
  const Floats tail = exp2_of_negative(hn::MulAdd(odd, size, even));
  return by_sign(x, tail, hn::Sub(splat(1), tail));
}

}  // namespace lamina::cpu::HWY_NAMESPACE::simd
HWY_AFTER_NAMESPACE();

#endif
