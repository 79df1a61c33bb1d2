// The instruction that adds four products of bytes to each lane. Highway has it only in targets
// that would compile every kernel again, so it is named in assembly, and only the rows of the table
// that need it reach it. Included once for each target, after <hwy/highway.h>.

#if defined(LAMINA_CPU_BYTE_DOTS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LAMINA_CPU_BYTE_DOTS_INL_H
#undef LAMINA_CPU_BYTE_DOTS_INL_H
#else
#define LAMINA_CPU_BYTE_DOTS_INL_H
#endif

#include <cstring>

#include "cpu/products/epilogue-inl.h"
#include "cpu/products/tile_functions-inl.h"

/// Lets the assembler, but not the compiler, use the optional instructions.
#define LAMINA_NEWER_NEON ".arch armv8.2-a+fp16+dotprod+i8mm\n\t"

HWY_BEFORE_NAMESPACE();
namespace lamina::cpu::HWY_NAMESPACE::products {

HWY_INLINE const ColumnTerms<kLanes>& column_terms(const PanelProduct& product, size_t vector) {
  return static_cast<const ColumnTerms<kLanes>*>(product.weights)[vector];
}

HWY_INLINE Ints broadcast_word(const void* from) {
  int32_t word = 0;
  std::memcpy(&word, from, sizeof word);
  return hn::Set(kInts, word);
}

#if LAMINA_HAS_BYTE_DOTS
/// The bytes of `b` are signed. Those of `a` are unsigned on x86, and signed on Arm.
template <class V>
HWY_INLINE V add_byte_dots(V a, V b, V sums) {
#if HWY_TARGET == HWY_AVX3
  asm("vpdpbusd %2, %1, %0" : "+v"(sums.raw) : "v"(a.raw), "v"(b.raw));
#elif HWY_TARGET == HWY_AVX2
  asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sums.raw) : "x"(a.raw), "x"(b.raw));
#else
  asm volatile(LAMINA_NEWER_NEON "sdot %0.4s, %1.16b, %2.16b"
               : "+w"(sums.raw)
               : "w"(a.raw), "w"(b.raw));
#endif
  return sums;
}
#endif

}  // namespace lamina::cpu::HWY_NAMESPACE::products
HWY_AFTER_NAMESPACE();

#endif
