// Operations that Highway 1.0.3 lacks. Included once for each target, after <hwy/highway.h>.
#if defined(LAMINA_CPU_VECTORS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LAMINA_CPU_VECTORS_INL_H
#undef LAMINA_CPU_VECTORS_INL_H
#else
#define LAMINA_CPU_VECTORS_INL_H
#endif

#include <cstddef>
#include <cstdint>

#include "cpu/simd/targets.h"

#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace lamina::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

/// Loads `count` lanes, fewer than a vector has, and zeroes the rest. It cannot fault on what
/// lies beyond them, which only AVX-512 promises of a masked load.
template <class D>
HWY_INLINE hn::Vec<D> load_first(D d, const hn::TFromD<D>* from, size_t count) {
  constexpr size_t kHalf = hn::MaxLanes(D()) / 2;
  if constexpr (HWY_TARGET == HWY_AVX3) {
    return hn::MaskedLoad(hn::FirstN(d, count), d, from);
  } else if constexpr (kHalf == 0) {
    return hn::Zero(d);
  } else {
    const hn::Half<D> half;
    const size_t whole = count & kHalf;
    const auto rest = load_first(half, from + whole, count - whole);
    if (whole == 0) return hn::Combine(d, hn::Zero(half), rest);
    return hn::Combine(d, rest, hn::LoadU(half, from));
  }
}

/// Stores `count` lanes, fewer than a vector has, and touches nothing beyond them.
template <class D>
HWY_INLINE void store_first(hn::Vec<D> vector, D d, hn::TFromD<D>* to, size_t count) {
  constexpr size_t kHalf = hn::MaxLanes(D()) / 2;
  if constexpr (HWY_TARGET == HWY_AVX3) {
    hn::BlendedStore(vector, hn::FirstN(d, count), d, to);
  } else if constexpr (kHalf > 0) {
    const hn::Half<D> half;
    const size_t whole = count & kHalf;
    auto rest = hn::LowerHalf(half, vector);
    if (whole != 0) {
      hn::StoreU(rest, half, to);
      rest = hn::UpperHalf(half, vector);
    }
    store_first(rest, half, to + whole, count - whole);
  }
}

/// Makes the compiler hold `vector` in a register at this point. Left alone, GCC may load it again
/// for each use, or compute several such values ahead and spill them.
template <class V>
HWY_INLINE V in_register(V vector) {
#if HWY_ARCH_X86
  asm("" : "+v"(vector.raw));
#endif
  return vector;
}

/// `a * b + c`. On NEON it stays where it is written, among loads too; GCC's own schedule for a
/// large tile would spill.
template <class V>
HWY_INLINE V multiply_add_in_order(V a, V b, V c) {
#if HWY_ARCH_ARM_A64
  asm volatile("fmla %0.4s, %1.4s, %2.4s" : "+w"(c.raw) : "w"(a.raw), "w"(b.raw));
  return c;
#else
  return hn::MulAdd(a, b, c);
#endif
}

// These two keep a NaN in `v`, which x86 does for the second operand of a minimum or maximum.
#if HWY_ARCH_ARM_A64
// Highway's own drop it.
template <class V>
HWY_INLINE V at_least(V v, V low) {
  return V(vmaxq_f32(v.raw, low.raw));
}
template <class V>
HWY_INLINE V at_most(V v, V high) {
  return V(vminq_f32(v.raw, high.raw));
}
#else
template <class V>
HWY_INLINE V at_least(V v, V low) {
  return HWY_ARCH_X86 ? hn::Max(low, v) : hn::IfThenElse(hn::Lt(v, low), low, v);
}

template <class V>
HWY_INLINE V at_most(V v, V high) {
  return HWY_ARCH_X86 ? hn::Min(high, v) : hn::IfThenElse(hn::Gt(v, high), high, v);
}
#endif

/// The greater or the lesser of two floats, or NaN if either is.
template <bool kGreater, class V>
HWY_INLINE V extreme_of(V a, V b) {
  const V chosen = kGreater ? at_least(a, b) : at_most(a, b);
  // A lane of ones is a NaN.
  return HWY_ARCH_ARM_A64 ? chosen : hn::Or(chosen, hn::VecFromMask(hn::DFromV<V>(), hn::IsNaN(b)));
}

/// Rounds to nearest even. Every lane must lie in the range of int32, which saves the three
/// instructions that NearestInt spends on saturation on x86.
HWY_INLINE hn::Vec<hn::ScalableTag<int32_t>> round_in_range(hn::Vec<hn::ScalableTag<float>> v) {
#if HWY_TARGET == HWY_AVX3
  return {_mm512_cvtps_epi32(v.raw)};
#elif HWY_TARGET == HWY_AVX2
  return {_mm256_cvtps_epi32(v.raw)};
#elif HWY_TARGET == HWY_SSSE3
  return {_mm_cvtps_epi32(v.raw)};
#else
  return hn::NearestInt(v);
#endif
}

}  // namespace lamina::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
