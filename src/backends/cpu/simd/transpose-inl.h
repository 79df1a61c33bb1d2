// Transposes a square of vectors in registers. Included once for each target, after
// <hwy/highway.h>.
#if defined(LAMINA_CPU_TRANSPOSE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LAMINA_CPU_TRANSPOSE_INL_H
#undef LAMINA_CPU_TRANSPOSE_INL_H
#else
#define LAMINA_CPU_TRANSPOSE_INL_H
#endif

#include "cpu/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lamina::cpu::HWY_NAMESPACE::simd {

/// Each 128-bit block of the vectors holds a square, which perfect shuffles transpose.
template <size_t kLeft, class V, size_t kSide>
HWY_INLINE void transpose_squares(V (&rows)[kSide]) {
  const hn::DFromV<V> d;
  V next[kSide];
  LAMINA_UNROLL
  for (size_t i = 0; i < kSide / 2; ++i) {
    next[2 * i] = hn::InterleaveLower(d, rows[i], rows[i + kSide / 2]);
    next[2 * i + 1] = hn::InterleaveUpper(d, rows[i], rows[i + kSide / 2]);
  }
  if constexpr (kLeft > 2) transpose_squares<kLeft / 2>(next);
  LAMINA_UNROLL
  for (size_t i = 0; i < kSide; ++i) rows[i] = next[i];
}

/// As many vectors as each has lanes, of 32 bits.
template <class V, size_t kSide>
HWY_INLINE void transpose_words(V (&rows)[kSide]) {
  const hn::DFromV<V> d;
  if constexpr (kSide == 4) {
    transpose_squares<4>(rows);
  } else if constexpr (kSide == 8) {
    V upper[] = {rows[0], rows[1], rows[2], rows[3]};
    V lower[] = {rows[4], rows[5], rows[6], rows[7]};
    transpose_squares<4>(upper);
    transpose_squares<4>(lower);
    LAMINA_UNROLL
    for (size_t i = 0; i < 4; ++i) {
      rows[i] = hn::ConcatLowerLower(d, lower[i], upper[i]);
      rows[i + 4] = hn::ConcatUpperUpper(d, lower[i], upper[i]);
    }
  } else {
    // Parting even from odd words four times transposes sixteen.
    LAMINA_UNROLL
    for (size_t round = 0; round < 4; ++round) {
      V parted[kSide];
      LAMINA_UNROLL
      for (size_t i = 0; i < kSide / 2; ++i) {
        parted[i] = hn::ConcatEven(d, rows[2 * i + 1], rows[2 * i]);
        parted[kSide / 2 + i] = hn::ConcatOdd(d, rows[2 * i + 1], rows[2 * i]);
      }
      LAMINA_UNROLL
      for (size_t i = 0; i < kSide; ++i) rows[i] = parted[i];
    }
  }
}

}  // namespace lamina::cpu::HWY_NAMESPACE::simd
HWY_AFTER_NAMESPACE();

#endif
