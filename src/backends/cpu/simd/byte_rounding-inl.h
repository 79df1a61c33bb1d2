// Rounds four vectors of floats to one of bytes. Included once for each target, after
// <hwy/highway.h>.
#if defined(LAMINA_CPU_BYTE_ROUNDING_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LAMINA_CPU_BYTE_ROUNDING_INL_H
#undef LAMINA_CPU_BYTE_ROUNDING_INL_H
#else
#define LAMINA_CPU_BYTE_ROUNDING_INL_H
#endif

#include "cpu/simd/byte_rounding.h"
#include "cpu/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lamina::cpu::HWY_NAMESPACE {

class ByteRounder {
 public:
  using Floats = hn::Vec<hn::ScalableTag<float>>;
  using Ints = hn::Vec<hn::ScalableTag<int32_t>>;
  using Bytes = hn::Vec<hn::ScalableTag<int8_t>>;
  static constexpr hn::ScalableTag<int8_t> kBytes{};

  HWY_INLINE explicit ByteRounder(const ByteRounding& rounding)
      : rounding_(rounding), zero_(hn::Set(kShorts, rounding.zero)) {}

  /// To the nearest even integer, for any value but NaN. x86 makes INT32_MIN of what is too large.
  static HWY_INLINE Ints round(Floats v) {
    return round_in_range(HWY_ARCH_X86 ? hn::Min(v, hn::Set(hn::DFromV<Floats>(), INT16_MAX)) : v);
  }

  /// Adds the zero point and saturates. The lanes of `a` come first.
  HWY_INLINE Bytes saturate(Ints a, Ints b, Ints c, Ints d) const {
    const Shorts first = hn::SaturatedAdd(pack(a, b), zero_);
    const Shorts second = hn::SaturatedAdd(pack(c, d), zero_);
    // x86 packs each 128 bits apart.
#if HWY_TARGET == HWY_AVX3
    const __m512i order = _mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15);
    return {
        _mm512_maskz_permutexvar_epi32(0xFFFF, order, _mm512_packs_epi16(first.raw, second.raw))};
#elif HWY_TARGET == HWY_AVX2
    return {_mm256_permutevar8x32_epi32(_mm256_packs_epi16(first.raw, second.raw),
                                        _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7))};
#elif HWY_TARGET == HWY_SSSE3
    return {_mm_packs_epi16(first.raw, second.raw)};
#elif HWY_ARCH_ARM_A64
    return Bytes(vqmovn_high_s16(vqmovn_s16(first.raw), second.raw));
#else
    const hn::Half<decltype(kBytes)> half;
    return hn::Combine(kBytes, hn::DemoteTo(half, second), hn::DemoteTo(half, first));
#endif
  }

  /// Does what `saturate` has left to do.
  template <size_t kCount>
  HWY_INLINE void finish(Bytes (&saturated)[kCount]) const {
    if (rounding_.saturation_suffices) return;
    LAMINA_UNROLL
    for (Bytes& bytes : saturated) {
      bytes =
          hn::Min(hn::Max(bytes, hn::Set(kBytes, rounding_.low)), hn::Set(kBytes, rounding_.high));
      bytes = hn::Xor(bytes, hn::Set(kBytes, static_cast<int8_t>(rounding_.flip)));
    }
  }

  HWY_INLINE Bytes operator()(Ints a, Ints b, Ints c, Ints d) const {
    Bytes bytes[] = {saturate(a, b, c, d)};
    finish(bytes);
    return bytes[0];
  }

 private:
  using Shorts = hn::Vec<hn::ScalableTag<int16_t>>;
  static constexpr hn::ScalableTag<int16_t> kShorts{};

  static HWY_INLINE Shorts pack(Ints a, Ints b) {
#if HWY_ARCH_X86 || HWY_ARCH_ARM_A64
    return hn::ReorderDemote2To(kShorts, a, b);
#else
    const hn::Half<decltype(kShorts)> half;
    return hn::Combine(kShorts, hn::DemoteTo(half, b), hn::DemoteTo(half, a));
#endif
  }

  const ByteRounding& rounding_;
  Shorts zero_;
};

}  // namespace lamina::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
