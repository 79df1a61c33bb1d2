// Included once for each target, after <hwy/highway.h>.
#if defined(LAMINA_CPU_MASK_BITS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LAMINA_CPU_MASK_BITS_INL_H
#undef LAMINA_CPU_MASK_BITS_INL_H
#else
#define LAMINA_CPU_MASK_BITS_INL_H
#endif

#include <cstddef>
#include <cstdint>

#include "cpu/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lamina::cpu::HWY_NAMESPACE::simd {

inline constexpr size_t kWordBits = 64;

/// A bit for each of `kWordBits` elements. `test(first)` gives the mask for a vector of them. Going
/// through a word's bits costs one mispredicted branch, where testing each element costs many.
template <class D, class Test>
HWY_INLINE uint64_t mask_bits(D d, const Test& test) {
  uint64_t bits = 0;
  LAMINA_UNROLL
  for (size_t first = 0; first < kWordBits; first += hn::MaxLanes(d)) {
    uint64_t own = 0;
    hn::StoreMaskBits(d, test(first), reinterpret_cast<uint8_t*>(&own));
    bits |= own << first;
  }
  return bits;
}

}  // namespace lamina::cpu::HWY_NAMESPACE::simd
HWY_AFTER_NAMESPACE();

#endif
