#include "cpu/simd/functions.h"

#include <cmath>
#include <numbers>

#include "cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/simd/functions.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include <hwy/contrib/math/math-inl.h>

#include "cpu/simd/math-inl.h"
#include "cpu/simd/plain_loops-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lamina::cpu::HWY_NAMESPACE::simd {
namespace {

HWY_INLINE Doubles doubles(double value) { return hn::Set(kF64, value); }

/// `function` on each half of the operands, in float64.
template <class Function, class... Operands>
HWY_INLINE Floats in_doubles(const Function& function, Operands... operands) {
  const Doubles lower = function(hn::PromoteTo(kF64, hn::LowerHalf(kHalfF32, operands))...);
  const Doubles upper = function(hn::PromoteTo(kF64, hn::UpperHalf(kHalfF32, operands))...);
  return hn::Combine(kF32, hn::DemoteTo(kHalfF32, upper), hn::DemoteTo(kHalfF32, lower));
}

/// `result`, with `exact(a, b)` in the lanes that are not `covered`.
template <class V, class Mask>
HWY_NOINLINE V patched(V result, Mask covered, V a, V b, double (*exact)(double, double)) {
  constexpr hn::DFromV<V> kTag;
  using T = hn::TFromV<V>;
  HWY_ALIGN T values[4][hn::MaxLanes(kTag)];
  hn::Store(result, kTag, values[0]);
  hn::Store(hn::IfThenElseZero(covered, hn::Set(kTag, 1)), kTag, values[1]);
  hn::Store(a, kTag, values[2]);
  hn::Store(b, kTag, values[3]);
  for (size_t i = 0; i < hn::MaxLanes(kTag); ++i) {
    if (values[1][i] == 0) values[0][i] = static_cast<T>(exact(values[2][i], values[3][i]));
  }
  return hn::Load(kTag, values[0]);
}

template <class V, class Mask>
HWY_INLINE V or_exact(V result, Mask covered, V a, V b, double (*exact)(double, double)) {
  if (HWY_LIKELY(hn::AllTrue(hn::DFromV<V>(), covered))) return result;
  return patched(result, covered, a, b, exact);
}

/// For a function of one argument, whose `result` holds from `low` to `high`.
template <double (*kExact)(double), class V>
HWY_INLINE V within(V x, double low, double high, V result) {
  constexpr hn::DFromV<V> kTag;
  using T = hn::TFromV<V>;
  const auto covered = hn::And(hn::Ge(x, hn::Set(kTag, static_cast<T>(low))),
                               hn::Le(x, hn::Set(kTag, static_cast<T>(high))));
  return or_exact(result, covered, x, x, [](double value, double) { return kExact(value); });
}

/// An angle as `rest`, from -pi / 4 to pi / 4, plus a number of right angles.
struct Angle {
  Floats rest;
  Ints quarters;

  static constexpr double kLargest = 1e6;

  static HWY_INLINE Angle of(Floats x) {
    constexpr float kShift = 0x1.8p23F;
    const Floats shifted = hn::MulAdd(x, splat(2 / std::numbers::pi_v<float>), splat(kShift));
    const Floats n = hn::Sub(shifted, splat(kShift));
    // Pi / 2 in three parts is enough for such angles, if no product is rounded.
    const auto is_small = hn::Lt(hn::Abs(x), splat(HWY_NATIVE_FMA ? 3e4F : 0.5F));
    Floats rest = hn::NegMulAdd(n, splat(0x1.921fb6p0F), x);
    rest = hn::NegMulAdd(n, splat(-0x1.777a5cp-25F), rest);
    rest = hn::NegMulAdd(n, splat(-0x1.ee59dap-50F), rest);
    if (!hn::AllTrue(kF32, is_small)) rest = hn::IfThenElse(is_small, rest, far_rest(x, n));
    return {rest, hn::BitCast(kI32, shifted)};
  }
  static HWY_INLINE Floats far_rest(Floats x, Floats n) {
    const auto subtract = [](Doubles angle, Doubles quarters) LAMINA_INLINE_LAMBDA {
      return hn::NegMulAdd(quarters, doubles(0x1.110b4611a6263p-26),
                           hn::NegMulAdd(quarters, doubles(0x1.921fb5p0), angle));
    };
    return in_doubles(subtract, x, n);
  }

  // Taylor's series, with a term to spare for a large angle whose quarter was misjudged.
  HWY_INLINE Floats sine_of_rest() const {
    const Floats square = hn::Mul(rest, rest);
    const Floats curve =
        polynomial(square, -1.0F / 6, 1.0F / 120, -1.0F / 5040, 1.0F / 362880, -1.0F / 39916800);
    return hn::MulAdd(hn::Mul(rest, square), curve, rest);
  }
  HWY_INLINE Floats cosine_of_rest() const {
    return polynomial(hn::Mul(rest, rest), 1.0F, -0.5F, 1.0F / 24, -1.0F / 720, 1.0F / 40320,
                      -1.0F / 3628800);
  }
  HWY_INLINE auto is_odd() const {
    return hn::RebindMask(kF32, hn::TestBit(quarters, hn::Set(kI32, 1)));
  }
  HWY_INLINE Floats sine() const {
    const Floats sign = hn::And(hn::BitCast(kF32, hn::ShiftLeft<30>(quarters)), splat(-0.0F));
    return hn::Xor(hn::IfThenElse(is_odd(), cosine_of_rest(), sine_of_rest()), sign);
  }
  HWY_INLINE Floats cosine() const {
    return Angle{rest, hn::Add(quarters, hn::Set(kI32, 1))}.sine();
  }
  HWY_INLINE Floats tangent() const {
    const Floats s = sine_of_rest();
    const Floats c = cosine_of_rest();
    return hn::Div(hn::IfThenElse(is_odd(), hn::Neg(c), s), hn::IfThenElse(is_odd(), s, c));
  }
};

/// Keeps the sign of a zero, which the reduction loses.
HWY_INLINE Floats odd_at_zero(Floats x, Floats result) {
  return hn::IfThenElse(hn::Eq(x, hn::Zero(kF32)), x, result);
}

HWY_INLINE Floats sine(Floats x) {
  return within<::sin>(x, -Angle::kLargest, Angle::kLargest, odd_at_zero(x, Angle::of(x).sine()));
}
HWY_INLINE Floats cosine(Floats x) {
  return within<::cos>(x, -Angle::kLargest, Angle::kLargest, Angle::of(x).cosine());
}
HWY_INLINE Floats tangent(Floats x) {
  return within<::tan>(x, -Angle::kLargest, Angle::kLargest,
                       odd_at_zero(x, Angle::of(x).tangent()));
}
HWY_INLINE Floats hyperbolic_cosine(Floats x) {
  const Floats e = exp(hn::Abs(x));
  return within<::cosh>(x, -87, 87, hn::MulAdd(e, splat(0.5F), hn::Div(splat(0.5F), e)));
}

constexpr double kBelowOne = 1 - 0x1p-24;
constexpr double kHuge = 1e18;

HWY_NOINLINE Floats arcsine(Floats x) { return within<::asin>(x, -1, 1, hn::Asin(kF32, x)); }
HWY_NOINLINE Floats arccosine(Floats x) { return within<::acos>(x, -1, 1, hn::Acos(kF32, x)); }
HWY_NOINLINE Floats arctangent(Floats x) {
  return within<::atan>(x, -kHuge, kHuge, hn::Atan(kF32, x));
}
HWY_NOINLINE Floats hyperbolic_sine(Floats x) {
  return within<::sinh>(x, -87, 87, hn::Sinh(kF32, x));
}
HWY_NOINLINE Floats area_sine(Floats x) {
  return within<::asinh>(x, -kHuge, kHuge, hn::Asinh(kF32, x));
}
HWY_NOINLINE Floats area_cosine(Floats x) {
  return within<::acosh>(x, 1, kHuge, hn::Acosh(kF32, x));
}
HWY_NOINLINE Floats area_tangent(Floats x) {
  return within<::atanh>(x, -kBelowOne, kBelowOne, hn::Atanh(kF32, x));
}

HWY_NOINLINE Doubles exp64(Doubles x) { return within<::exp>(x, -700, 700, hn::Exp(kF64, x)); }
HWY_NOINLINE Doubles log64(Doubles x) { return within<::log>(x, 1e-300, 1e300, hn::Log(kF64, x)); }
HWY_NOINLINE Doubles tanh64(Doubles x) { return within<::tanh>(x, -300, 300, hn::Tanh(kF64, x)); }
HWY_NOINLINE Doubles sine64(Doubles x) { return within<::sin>(x, -3e4, 3e4, hn::Sin(kF64, x)); }
HWY_NOINLINE Doubles cosine64(Doubles x) { return within<::cos>(x, -3e4, 3e4, hn::Cos(kF64, x)); }
HWY_INLINE Doubles reciprocal64(Doubles x) { return hn::Div(doubles(1), x); }
HWY_INLINE Doubles sigmoid64(Doubles x) {
  return reciprocal64(hn::Add(exp64(hn::Neg(x)), doubles(1)));
}
HWY_INLINE Doubles rounded64(Doubles x) { return hn::Round(x); }
HWY_INLINE Doubles rounded_up64(Doubles x) { return hn::Ceil(x); }
HWY_INLINE Doubles rounded_down64(Doubles x) { return hn::Floor(x); }
HWY_INLINE Doubles root64(Doubles x) { return hn::Sqrt(x); }
HWY_INLINE Doubles absolute64(Doubles x) { return hn::Abs(x); }
HWY_INLINE Doubles negated64(Doubles x) { return hn::Neg(x); }
HWY_INLINE Doubles square64(Doubles x) { return hn::Mul(x, x); }

template <class V, V (*kFunction)(V)>
void map_vectors(const void* from, void* to, size_t count) {
  constexpr hn::DFromV<V> kTag;
  using T = hn::TFromV<V>;
  for_vectors<hn::MaxLanes(kTag)>(count, [=](size_t i, auto lanes) LAMINA_INLINE_LAMBDA {
    const V x = lanes.or_else(lanes.load(kTag, static_cast<const T*>(from) + i), hn::Set(kTag, 1));
    lanes.store(kFunction(x), kTag, static_cast<T*>(to) + i);
  });
}

HWY_INLINE auto are_finite(Floats a, Floats b) { return hn::And(hn::IsFinite(a), hn::IsFinite(b)); }

HWY_NOINLINE Doubles power_of_size(Doubles size, Doubles exponent) {
  const Doubles logarithm =
      hn::IfThenElse(hn::Eq(size, hn::Zero(kF64)), doubles(-1e200), hn::Log(kF64, size));
  // Beyond these, a float32 is zero or infinite.
  return hn::Exp(kF64, hn::Min(hn::Max(hn::Mul(logarithm, exponent), doubles(-200)), doubles(200)));
}

HWY_NOINLINE Floats any_power(Floats base, Floats exponent) {
  const Floats size = in_doubles(power_of_size, hn::Abs(base), exponent);
  const Floats half = hn::Mul(exponent, splat(0.5F));
  const auto is_whole = hn::Eq(hn::Floor(exponent), exponent);
  const auto is_odd = hn::And(is_whole, hn::Lt(hn::Floor(half), half));
  const Floats result = hn::IfThenElse(is_odd, hn::CopySignToAbs(size, base), size);
  const auto has_none = hn::AndNot(is_whole, hn::Lt(base, hn::Zero(kF32)));
  return or_exact(hn::IfThenElse(has_none, hn::NaN(kF32), result), are_finite(base, exponent), base,
                  exponent, ::pow);
}

/// Exporters write squares and cubes as powers.
HWY_INLINE Floats power(Floats base, Floats exponent) {
  const Floats square = hn::Mul(base, base);
  const auto squares = hn::Eq(exponent, splat(2));
  const auto is_easy = hn::Or(squares, hn::Eq(exponent, splat(3)));
  const Floats easy = hn::IfThenElse(squares, square, hn::Mul(square, base));
  if (hn::AllTrue(kF32, is_easy)) return easy;
  return hn::IfThenElse(is_easy, easy, any_power(base, exponent));
}

/// While the quotient is under 2^24, every step is exact in float64 but the division, and that
/// cannot round to a whole number.
HWY_INLINE Floats truncated_remainder(Floats a, Floats b) {
  const auto subtract = [](Doubles x, Doubles y) LAMINA_INLINE_LAMBDA {
    return hn::NegMulAdd(hn::Trunc(hn::Div(x, y)), y, x);
  };
  const auto covered =
      hn::And(hn::IsFinite(b), hn::Lt(hn::Abs(a), hn::Mul(hn::Abs(b), splat(0x1p24F))));
  return or_exact(hn::CopySign(in_doubles(subtract, a, b), a), covered, a, b, ::fmod);
}

/// A fused multiply-add gives the remainder exactly, though of a quotient that may be one too
/// large.
HWY_INLINE Doubles truncated_remainder(Doubles a, Doubles b) {
  const Doubles x = hn::Abs(a);
  const Doubles y = hn::Abs(b);
  const Doubles rest = hn::NegMulAdd(hn::Trunc(hn::Div(x, y)), y, x);
  const Doubles size = hn::IfThenElse(hn::Lt(rest, hn::Zero(kF64)), hn::Add(rest, y), rest);
  const auto covered =
      hn::And(hn::IsFinite(b), hn::Lt(x, hn::Mul(y, doubles(HWY_NATIVE_FMA ? 0x1p52 : 1))));
  return or_exact(hn::CopySign(size, a), covered, a, b, ::fmod);
}

template <class V>
HWY_INLINE V floored_remainder(V a, V b) {
  constexpr hn::DFromV<V> kTag;
  const V rest = truncated_remainder(a, b);
  const V toward_divisor = hn::Xor(rest, hn::And(b, hn::SignBit(kTag)));
  return hn::IfThenElse(hn::Lt(toward_divisor, hn::Zero(kTag)), hn::Add(rest, b), rest);
}

HWY_INLINE Doubles floored_quotient(Doubles a, Doubles b) { return hn::Floor(hn::Div(a, b)); }

/// In float32, a quotient could round up to a whole number.
HWY_INLINE Floats floored_quotient(Floats a, Floats b) {
  return in_doubles(
      [](Doubles x, Doubles y) LAMINA_INLINE_LAMBDA { return floored_quotient(x, y); }, a, b);
}

HWY_NOINLINE Floats angle_of_point(Floats y, Floats x) {
  const Floats slope = hn::Div(y, x);
  const Floats turn = hn::CopySign(splat(std::numbers::pi_v<float>), y);
  const Floats angle = hn::CopySign(hn::Atan(kF32, slope), slope);
  return or_exact(by_sign(x, hn::Add(angle, turn), angle), hn::Lt(hn::Abs(slope), splat(kHuge)), y,
                  x, ::atan2);
}

template <class V, V (*kFunction)(V, V)>
void pair_vectors(const void* a, const void* b, void* to, size_t count) {
  constexpr hn::DFromV<V> kTag;
  using T = hn::TFromV<V>;
  for_vectors<hn::MaxLanes(kTag)>(count, [=](size_t i, auto lanes) LAMINA_INLINE_LAMBDA {
    // Unused lanes get a value that is easy for each function.
    const V second =
        lanes.or_else(lanes.load(kTag, static_cast<const T*>(b) + i), hn::Set(kTag, 2));
    lanes.store(kFunction(lanes.load(kTag, static_cast<const T*>(a) + i), second), kTag,
                static_cast<T*>(to) + i);
  });
}

HWY_INLINE double power64(double a, double b) { return b == 2 ? a * a : std::pow(a, b); }
HWY_INLINE double angle64(double y, double x) { return std::atan2(y, x); }

template <class V>
PairKernel division_of(BinaryOperation operation) {
  if (operation == BinaryOperation::FloorDiv) return pair_vectors<V, floored_quotient>;
  if (operation == BinaryOperation::Mod) return pair_vectors<V, truncated_remainder>;
  return operation == BinaryOperation::FloorMod ? pair_vectors<V, floored_remainder<V>> : nullptr;
}

MapKernel float32_function(UnaryOperation operation) {
  using enum UnaryOperation;
  // clang-format off
  switch (operation) {
    case Sin: return map_vectors<Floats, sine>;
    case Cos: return map_vectors<Floats, cosine>;
    case Tan: return map_vectors<Floats, tangent>;
    case Asin: return map_vectors<Floats, arcsine>;
    case Acos: return map_vectors<Floats, arccosine>;
    case Atan: return map_vectors<Floats, arctangent>;
    case Sinh: return map_vectors<Floats, hyperbolic_sine>;
    case Cosh: return map_vectors<Floats, hyperbolic_cosine>;
    case Asinh: return map_vectors<Floats, area_sine>;
    case Acosh: return map_vectors<Floats, area_cosine>;
    case Atanh: return map_vectors<Floats, area_tangent>;
    default: return nullptr;
  }
  // clang-format on
}

MapKernel float64_function(UnaryOperation operation) {
  using enum UnaryOperation;
  // clang-format off
  switch (operation) {
    case Abs: return map_vectors<Doubles, absolute64>;
    case Neg: return map_vectors<Doubles, negated64>;
    case Square: return map_vectors<Doubles, square64>;
    case Sqrt: return map_vectors<Doubles, root64>;
    case Reciprocal: return map_vectors<Doubles, reciprocal64>;
    case Ceil: return map_vectors<Doubles, rounded_up64>;
    case Round: return map_vectors<Doubles, rounded64>;
    case Exp: return map_vectors<Doubles, exp64>;
    case Log: return map_vectors<Doubles, log64>;
    case Sin: return map_vectors<Doubles, sine64>;
    case Cos: return map_vectors<Doubles, cosine64>;
    default: return nullptr;
  }
  // clang-format on
}

}  // namespace

MapKernel library_map(DataType type, UnaryOperation operation) {
  return type == DataType::Float32 ? float32_function(operation) : float64_function(operation);
}

MapKernel float64_activation(ActivationFunction function) {
  if (function == ActivationFunction::Sigmoid) return map_vectors<Doubles, sigmoid64>;
  return function == ActivationFunction::Tanh ? map_vectors<Doubles, tanh64> : nullptr;
}

PairKernel library_pairs(DataType type, BinaryOperation operation) {
  const bool is_single = type == DataType::Float32;
  if (operation == BinaryOperation::Power)
    return is_single ? pair_vectors<Floats, power> : on_pairs<double, power64>;
  if (operation == BinaryOperation::Atan2)
    return is_single ? pair_vectors<Floats, angle_of_point> : on_pairs<double, angle64>;
  return is_single ? division_of<Floats>(operation) : division_of<Doubles>(operation);
}

MapKernel float64_floor() { return map_vectors<Doubles, rounded_down64>; }

}  // namespace lamina::cpu::HWY_NAMESPACE::simd
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lamina::cpu {

MapKernel library_kernel(InstructionSet set, DataType type, UnaryOperation operation) {
  return LAMINA_FOR_TARGET(set, simd::library_map)(type, operation);
}

MapKernel float64_kernel(InstructionSet set, ActivationFunction function) {
  return LAMINA_FOR_TARGET(set, simd::float64_activation)(function);
}

PairKernel library_kernel(InstructionSet set, DataType type, BinaryOperation operation) {
  return LAMINA_FOR_TARGET(set, simd::library_pairs)(type, operation);
}

MapKernel float64_floor_kernel(InstructionSet set) {
  return LAMINA_FOR_TARGET(set, simd::float64_floor)();
}

}  // namespace lamina::cpu
#endif
