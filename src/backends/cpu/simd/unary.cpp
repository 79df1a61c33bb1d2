#include "cpu/simd/unary.h"

#include "cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/simd/unary.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "cpu/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lamina::cpu::HWY_NAMESPACE::simd {
namespace {

struct Parameters {
  float a;
  float b;
};

template <Floats (*kFunction)(Floats, Parameters)>
void map(const float* from, float* to, size_t count, float a, float b) {
  for_vectors(count, [&](size_t i, auto lanes) LAMINA_INLINE_LAMBDA {
    lanes.store(kFunction(lanes.load(kF32, from + i), {a, b}), kF32, to + i);
  });
}

template <Floats (*kFunction)(Floats)>
HWY_INLINE Floats plain(Floats x, Parameters /*unused*/) {
  return kFunction(x);
}

HWY_INLINE Floats relu(Floats x) { return at_least(x, hn::Zero(kF32)); }
HWY_INLINE Floats bounded(Floats x, Parameters p) { return clamp(x, p.a, p.b); }
HWY_INLINE Floats leaky(Floats x, Parameters p) { return by_sign(x, hn::Mul(x, splat(p.a)), x); }
HWY_INLINE Floats linear(Floats x, Parameters p) { return hn::MulAdd(x, splat(p.a), splat(p.b)); }
HWY_INLINE Floats hard_sigmoid(Floats x, Parameters p) { return clamp(linear(x, p), 0, 1); }
HWY_INLINE Floats swish(Floats x) { return hn::Mul(x, sigmoid(x)); }
HWY_INLINE Floats gelu(Floats x) { return hn::Mul(x, normal_probability(x)); }

HWY_INLINE Floats elu(Floats x, Parameters p) {
  return by_sign(x, hn::Mul(splat(p.a), expm1_of_negative(minus_abs(x))), x);
}

HWY_INLINE Floats scaled_tanh(Floats x, Parameters p) {
  return hn::Mul(splat(p.a), tanh(hn::Mul(x, splat(p.b))));
}

HWY_INLINE Floats softplus(Floats x) {
  return hn::Add(relu(x), log1p_of_small(exp_of_negative(minus_abs(x))));
}

HWY_INLINE Floats hard_swish(Floats x) {
  return hn::Mul(x, hn::Mul(clamp(hn::Add(x, splat(3)), 0, 6), splat(1.0F / 6)));
}

/// (1 + tanh(u)) / 2 is sigmoid(2 * u).
HWY_INLINE Floats gelu_tanh(Floats x) {
  constexpr float kLinear = 1.59576912F;  // 2 * sqrt(2 / pi)
  return hn::Mul(x, sigmoid(hn::Mul(x, polynomial(hn::Mul(x, x), kLinear, kLinear * 0.044715F))));
}

HWY_INLINE Floats absolute(Floats x) { return hn::Abs(x); }
HWY_INLINE Floats negated(Floats x) { return hn::Neg(x); }
HWY_INLINE Floats square(Floats x) { return hn::Mul(x, x); }
HWY_INLINE Floats root(Floats x) { return hn::Sqrt(x); }
HWY_INLINE Floats reciprocal(Floats x) { return hn::Div(splat(1), x); }
HWY_INLINE Floats reciprocal_root(Floats x) { return reciprocal(hn::Sqrt(x)); }
HWY_INLINE Floats rounded_up(Floats x) { return hn::Ceil(x); }
HWY_INLINE Floats rounded_down(Floats x) { return hn::Floor(x); }
HWY_INLINE Floats rounded(Floats x) { return hn::Round(x); }

HWY_INLINE Floats sign(Floats x) {
  return hn::IfThenElse(hn::Gt(hn::Abs(x), hn::Zero(kF32)), hn::CopySign(splat(1), x), x);
}

}  // namespace

UnaryKernel activation_kernel(ActivationFunction function) {
  using enum ActivationFunction;
  // clang-format off
  switch (function) {
    case Relu: return map<plain<relu>>;
    case Clamp: return map<bounded>;
    case LeakyRelu: return map<leaky>;
    case Elu: return map<elu>;
    case Linear: return map<linear>;
    case Sigmoid: return map<plain<sigmoid>>;
    case HardSigmoid: return map<hard_sigmoid>;
    case Tanh: return map<plain<tanh>>;
    case ScaledTanh: return map<scaled_tanh>;
    case Softplus: return map<plain<softplus>>;
    case Swish: return map<plain<swish>>;
    case HardSwish: return map<plain<hard_swish>>;
    case Gelu: return map<plain<gelu>>;
    case GeluTanh: return map<plain<gelu_tanh>>;
  }
  // clang-format on
  return nullptr;
}

UnaryKernel operation_kernel(UnaryOperation operation) {
  using enum UnaryOperation;
  // clang-format off
  switch (operation) {
    case Abs: return map<plain<absolute>>;
    case Neg: return map<plain<negated>>;
    case Sign: return map<plain<sign>>;
    case Square: return map<plain<square>>;
    case Sqrt: return map<plain<root>>;
    case Rsqrt: return map<plain<reciprocal_root>>;
    case Reciprocal: return map<plain<reciprocal>>;
    case Exp: return map<plain<exp>>;
    case Log: return map<plain<log>>;
    case Erf: return map<plain<erf>>;
    case Ceil: return map<plain<rounded_up>>;
    case Round: return map<plain<rounded>>;
    default: return nullptr;
  }
  // clang-format on
}

UnaryKernel floor_kernel() { return map<plain<rounded_down>>; }

}  // namespace lamina::cpu::HWY_NAMESPACE::simd
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lamina::cpu {

UnaryKernel unary_kernel(InstructionSet set, ActivationFunction function) {
  return LAMINA_FOR_TARGET(set, simd::activation_kernel)(function);
}

UnaryKernel unary_kernel(InstructionSet set, UnaryOperation operation) {
  return LAMINA_FOR_TARGET(set, simd::operation_kernel)(operation);
}

UnaryKernel floor_kernel(InstructionSet set) {
  return LAMINA_FOR_TARGET(set, simd::floor_kernel)();
}

}  // namespace lamina::cpu
#endif
