#include "cpu/simd/non_zero.h"

#include <bit>
#include <cstring>

#include "cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/simd/non_zero.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "cpu/simd/mask_bits-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lamina::cpu::HWY_NAMESPACE::simd {
namespace {

template <class T>
size_t find_as(const ZeroTest& test, const uint8_t* elements, size_t count, uint32_t* places) {
  const hn::ScalableTag<T> d;
  const auto mask = static_cast<T>(test.mask);
  const auto zero = static_cast<T>(test.zero & mask);
  const auto masks = hn::Set(d, mask);
  const auto zeros = hn::Set(d, zero);
  size_t found = 0;
  size_t first = 0;
  for (; first + kWordBits <= count; first += kWordBits) {
    uint64_t bits = ~mask_bits(d, [&](size_t i) LAMINA_INLINE_LAMBDA {
      const auto bytes = hn::LoadU(hn::ScalableTag<uint8_t>(), elements + (first + i) * sizeof(T));
      return hn::Eq(hn::And(hn::BitCast(d, bytes), masks), zeros);
    });
    for (; bits != 0; bits &= bits - 1)
      places[found++] = static_cast<uint32_t>(first + std::countr_zero(bits));
  }
  for (; first < count; ++first) {
    T element;
    std::memcpy(&element, elements + first * sizeof(T), sizeof(T));
    places[found] = static_cast<uint32_t>(first);
    found += (element & mask) != zero ? 1 : 0;
  }
  return found;
}

}  // namespace

size_t find_non_zero(const ZeroTest& test, const void* elements, size_t count, uint32_t* places) {
  const auto* const bytes = static_cast<const uint8_t*>(elements);
  if (test.bytes == 1) return find_as<uint8_t>(test, bytes, count, places);
  if (test.bytes == 2) return find_as<uint16_t>(test, bytes, count, places);
  if (test.bytes == 4) return find_as<uint32_t>(test, bytes, count, places);
  return find_as<uint64_t>(test, bytes, count, places);
}

}  // namespace lamina::cpu::HWY_NAMESPACE::simd
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lamina::cpu {

FindNonZero non_zero_kernel(InstructionSet set) {
  return LAMINA_FOR_TARGET(set, simd::find_non_zero);
}

}  // namespace lamina::cpu
#endif
