// Combining several rows of any length into one, which interpolation and pooling come down to.
// Included once for each target, after <hwy/highway.h>.
#if defined(LAMINA_CPU_TAPS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LAMINA_CPU_TAPS_INL_H
#undef LAMINA_CPU_TAPS_INL_H
#else
#define LAMINA_CPU_TAPS_INL_H
#endif

#include <cstddef>

#include "cpu/simd/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lamina::cpu::HWY_NAMESPACE::simd {

/// Covers `count` elements with the widest vectors that they fill: `body(d, first)`. The last
/// vector overlaps the one before, so the body must not read what it writes.
template <class T = float, class Body>
HWY_INLINE void for_widest(size_t count, const Body& body) {
  const auto cover = [&]<size_t kStep>() LAMINA_INLINE_LAMBDA {
    for_overlapping<kStep>(
        count, [&](size_t first) LAMINA_INLINE_LAMBDA { body(hn::FixedTag<T, kStep>(), first); });
  };
  if (count >= kLanes) return cover.template operator()<kLanes>();
  if constexpr (kLanes > 4) {
    if (count >= 4) return cover.template operator()<4>();
  }
  for (size_t i = 0; i < count; ++i) body(hn::FixedTag<T, 1>(), i);
}

/// The greater of two vectors of any width, or NaN if either is.
template <class V>
HWY_INLINE V greater_of(V a, V b) {
  if constexpr (HWY_TARGET == HWY_AVX3) {
    // A comparison and a masked maximum.
    return hn::IfThenElse(hn::Eq(b, b), at_least(a, b), b);
  } else if constexpr (HWY_ARCH_X86 || hn::MaxLanes(hn::DFromV<V>()) >= 4) {
    return extreme_of<true>(a, b);
  } else {
    return hn::IfThenElse(hn::Or(hn::Gt(b, a), hn::IsNaN(b)), b, a);
  }
}

/// A fold for `fold_taps`.
struct WeightedSum {
  template <class D>
  HWY_INLINE hn::Vec<D> operator()(D d, hn::Vec<D> sum, size_t i, const float* row,
                                   float weight) const {
    return hn::MulAdd(hn::LoadU(d, row + i), hn::Set(d, weight), sum);
  }
};

/// `kVectors` vectors of totals from `first` on. Any that would start after `last` start there.
template <size_t kVectors, class D, class Taps, class Fold>
HWY_INLINE void fold_block(D d, size_t first, size_t last, hn::TFromD<D> start, const Taps& taps,
                           const Fold& fold, hn::TFromD<D>* to) {
  const auto place = [&](size_t v) LAMINA_INLINE_LAMBDA {
    return HWY_MIN(first + v * hn::MaxLanes(d), last);
  };
  hn::Vec<D> totals[kVectors];
  LAMINA_UNROLL
  for (auto& total : totals) total = hn::Set(d, start);
  taps([&](auto... tap) LAMINA_INLINE_LAMBDA {
    LAMINA_UNROLL
    for (size_t v = 0; v < kVectors; ++v) totals[v] = fold(d, totals[v], place(v), tap...);
  });
  LAMINA_UNROLL
  for (size_t v = 0; v < kVectors; ++v) hn::StoreU(totals[v], d, to + place(v));
}

/// Writes `count` totals, and touches nothing beyond them. `taps(visit)` calls `visit(tap...)` for
/// each row, and `fold(d, total, i, tap...)` takes that row's elements from `i` into a total.
template <class T, class Taps, class Fold>
HWY_INLINE void fold_taps(size_t count, T start, const Taps& taps, const Fold& fold, T* to) {
  const hn::FixedTag<T, 1> one;
  if (count >= kLanes) {
    const hn::ScalableTag<T> d;
    const size_t last = count - kLanes;
    size_t i = 0;
    for (; i + kLanes < last; i += 4 * kLanes) fold_block<4>(d, i, last, start, taps, fold, to);
    if (i < last) {
      fold_block<2>(d, i, last, start, taps, fold, to);
    } else if (i < count) {
      fold_block<1>(d, last, last, start, taps, fold, to);
    }
  } else if (count == 3) {
    fold_block<3>(one, 0, 2, start, taps, fold, to);
  } else if (kLanes == 4 || count < 4) {
    for (size_t i = 0; i < count; ++i) fold_block<1>(one, i, i, start, taps, fold, to);
  } else {
    for (size_t i = 0; i < count; i += 8) {
      fold_block<2>(hn::FixedTag<T, 4>(), i, count - 4, start, taps, fold, to);
    }
  }
}

}  // namespace lamina::cpu::HWY_NAMESPACE::simd
HWY_AFTER_NAMESPACE();

#endif
