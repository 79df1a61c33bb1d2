#include "cpu/simd/logic.h"

#include "cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/simd/logic.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "cpu/simd/plain_loops-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lamina::cpu::HWY_NAMESPACE::simd {
namespace {

template <class T>
struct Relations {
  static HWY_INLINE uint8_t equal(T a, T b) { return a == b; }
  static HWY_INLINE uint8_t unequal(T a, T b) { return a != b; }
  static HWY_INLINE uint8_t less(T a, T b) { return a < b; }
  static HWY_INLINE uint8_t no_more(T a, T b) { return a <= b; }
};

template <PairKernel kKernel>
void exchanged(const void* a, const void* b, void* to, size_t count) {
  kKernel(b, a, to, count);
}

template <class T>
PairKernel comparison_of(ComparisonOperation operation) {
  using enum ComparisonOperation;
  // clang-format off
  switch (operation) {
    case Equal: return on_pairs<T, Relations<T>::equal>;
    case NotEqual: return on_pairs<T, Relations<T>::unequal>;
    case Less: return on_pairs<T, Relations<T>::less>;
    case LessOrEqual: return on_pairs<T, Relations<T>::no_more>;
    case Greater: return exchanged<on_pairs<T, Relations<T>::less>>;
    case GreaterOrEqual: return exchanged<on_pairs<T, Relations<T>::no_more>>;
  }
  // clang-format on
  return nullptr;
}

HWY_INLINE uint8_t truth(uint8_t a) { return a != 0; }
HWY_INLINE uint8_t is_false(uint8_t a) { return a == 0; }
HWY_INLINE uint8_t both_hold(uint8_t a, uint8_t b) { return truth(a) & truth(b); }
HWY_INLINE uint8_t either_holds(uint8_t a, uint8_t b) { return truth(a | b); }
HWY_INLINE uint8_t just_one_holds(uint8_t a, uint8_t b) { return truth(a) ^ truth(b); }

/// For any type of T's size.
template <class T>
void select(const void* condition, const void* if_true, const void* if_false, void* to,
            size_t count) {
  constexpr hn::ScalableTag<T> kTag;
  constexpr hn::Rebind<uint8_t, decltype(kTag)> kFlags;
  for_vectors<hn::MaxLanes(kTag)>(count, [=](size_t i, auto lanes) LAMINA_INLINE_LAMBDA {
    const auto bytes = lanes.load(kFlags, static_cast<const uint8_t*>(condition) + i);
    auto flags = hn::Zero(kTag);
    if constexpr (sizeof(T) == 1) {
      flags = bytes;
    } else if constexpr (sizeof(T) == 8) {
      flags = hn::PromoteTo(kTag, hn::PromoteTo(hn::Rebind<uint32_t, decltype(kTag)>(), bytes));
    } else {
      flags = hn::PromoteTo(kTag, bytes);
    }
    lanes.store(hn::IfThenElse(hn::Eq(flags, hn::Zero(kTag)),
                               lanes.load(kTag, static_cast<const T*>(if_false) + i),
                               lanes.load(kTag, static_cast<const T*>(if_true) + i)),
                kTag, static_cast<T*>(to) + i);
  });
}

}  // namespace

PairKernel comparison_kernel(DataType type, ComparisonOperation operation) {
  return visit_number(type, [=]<class T>(T) { return comparison_of<T>(operation); });
}

PairKernel logical_kernel(LogicalOperation operation) {
  if (operation == LogicalOperation::And) return on_pairs<uint8_t, both_hold>;
  if (operation == LogicalOperation::Or) return on_pairs<uint8_t, either_holds>;
  return on_pairs<uint8_t, just_one_holds>;
}

MapKernel logical_not_kernel() { return on_each<uint8_t, is_false>; }

SelectKernel select_kernel(size_t element_bytes) {
  if (element_bytes == 1) return select<uint8_t>;
  if (element_bytes == 2) return select<uint16_t>;
  return element_bytes == 4 ? select<uint32_t> : select<uint64_t>;
}

}  // namespace lamina::cpu::HWY_NAMESPACE::simd
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lamina::cpu {

PairKernel comparison_kernel(InstructionSet set, DataType type, ComparisonOperation operation) {
  return LAMINA_FOR_TARGET(set, simd::comparison_kernel)(type, operation);
}

PairKernel logical_kernel(InstructionSet set, LogicalOperation operation) {
  return LAMINA_FOR_TARGET(set, simd::logical_kernel)(operation);
}

MapKernel logical_not_kernel(InstructionSet set) {
  return LAMINA_FOR_TARGET(set, simd::logical_not_kernel)();
}

SelectKernel select_kernel(InstructionSet set, size_t element_bytes) {
  return LAMINA_FOR_TARGET(set, simd::select_kernel)(element_bytes);
}

}  // namespace lamina::cpu
#endif
