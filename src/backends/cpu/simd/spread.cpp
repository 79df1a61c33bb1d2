#include "cpu/simd/spread.h"

#include <cstring>

#include "cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/simd/spread.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "cpu/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lamina::cpu::HWY_NAMESPACE::simd {
namespace {

template <class D>
HWY_INLINE hn::Vec<D> repeated(D d, const void* from, size_t index) {
  hn::TFromD<D> value;
  std::memcpy(&value, static_cast<const std::byte*>(from) + index * sizeof value, sizeof value);
  return hn::Set(d, value);
}

/// Each run is written in whole vectors, and the next overwrites what goes beyond it.
template <class T>
void spread(const void* from, size_t count, size_t times, void* to) {
  constexpr hn::FixedTag<T, 16 / sizeof(T)> kShort;
  constexpr hn::ScalableTag<T> kTag;
  constexpr size_t kStep = hn::MaxLanes(kTag);
  static_assert(kStep * sizeof(T) <= kSpreadOverrun);
  T* run = static_cast<T*>(to);
  if (times <= hn::MaxLanes(kShort)) {
    for (size_t i = 0; i < count; ++i)
      hn::StoreU(repeated(kShort, from, i), kShort, run + i * times);
    return;
  }
  for (size_t i = 0; i < count; ++i, run += times) {
    const auto values = repeated(kTag, from, i);
    hn::StoreU(values, kTag, run);
    // The rest are aligned, so that none straddles two cache lines.
    size_t done = kStep - reinterpret_cast<uintptr_t>(run) / sizeof(T) % kStep;
    for (; done + kStep < times; done += 2 * kStep) {
      hn::Store(values, kTag, run + done);
      hn::Store(values, kTag, run + done + kStep);
    }
    if (done < times) hn::Store(values, kTag, run + done);
  }
}

}  // namespace

SpreadKernel spread_kernel(size_t element_bytes) {
  if (element_bytes == 1) return spread<uint8_t>;
  if (element_bytes == 2) return spread<uint16_t>;
  return element_bytes == 4 ? spread<uint32_t> : spread<uint64_t>;
}

}  // namespace lamina::cpu::HWY_NAMESPACE::simd
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lamina::cpu {

SpreadKernel spread_kernel(InstructionSet set, size_t element_bytes) {
  return LAMINA_FOR_TARGET(set, simd::spread_kernel)(element_bytes);
}

}  // namespace lamina::cpu
#endif
