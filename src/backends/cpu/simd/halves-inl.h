// Reads float16. Included once for each target, after <hwy/highway.h>.

#if defined(LAMINA_CPU_HALVES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LAMINA_CPU_HALVES_INL_H
#undef LAMINA_CPU_HALVES_INL_H
#else
#define LAMINA_CPU_HALVES_INL_H
#endif

#include "cpu/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lamina::cpu::HWY_NAMESPACE {

/// From as many bit patterns as a vector has floats.
template <class V>
HWY_INLINE hn::Vec<hn::ScalableTag<float>> widen_halves(V bits) {
  const hn::ScalableTag<float> floats;
#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2 || HWY_ARCH_ARM_A64
  return hn::PromoteTo(floats, hn::BitCast(hn::Rebind<hwy::float16_t, decltype(floats)>(), bits));
#else
  // Highway's own conversion does not keep infinities where it has to emulate it.
  const hn::ScalableTag<int32_t> ints;
  // From float16's exponent bias to float32's.
  constexpr int32_t kExponentShift = (127 - 15) << 23;
  const auto half = hn::PromoteTo(ints, bits);
  const auto size = hn::And(half, hn::Set(ints, 0x7FFF));
  const auto shift =
      hn::IfThenElse(hn::Lt(size, hn::Set(ints, 0x7C00)), hn::Set(ints, kExponentShift),
                     hn::Set(ints, 2 * kExponentShift));
  const auto normal = hn::Add(hn::ShiftLeft<13>(size), shift);
  const auto denormal =
      hn::BitCast(ints, hn::Mul(hn::ConvertTo(floats, size), hn::Set(floats, 0x1p-24F)));
  const auto magnitude = hn::IfThenElse(hn::Lt(size, hn::Set(ints, 0x400)), denormal, normal);
  return hn::BitCast(floats, hn::Or(magnitude, hn::ShiftLeft<16>(hn::Xor(half, size))));
#endif
}

}  // namespace lamina::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
