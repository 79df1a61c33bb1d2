// Loops that the compiler vectorises, for the many types and operations that Highway 1.0.3 lacks.
// Included once for each target, after <hwy/highway.h>.
#if defined(LAMINA_CPU_PLAIN_LOOPS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LAMINA_CPU_PLAIN_LOOPS_INL_H
#undef LAMINA_CPU_PLAIN_LOOPS_INL_H
#else
#define LAMINA_CPU_PLAIN_LOOPS_INL_H
#endif

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "cpu/simd/lanes-inl.h"
#include "lamina/data_type.h"

HWY_BEFORE_NAMESPACE();
namespace lamina::cpu::HWY_NAMESPACE::simd {

/// At -O2, GCC vectorises a loop only if it leaves no remainder and needs no test for overlap.
template <auto kFunction, class To, class... From>
HWY_INLINE void for_elements(size_t count, To* __restrict to, const From* __restrict... from) {
  constexpr size_t kStep = kLanes * sizeof(float) / std::min({sizeof(To), sizeof(From)...});
  size_t first = 0;
  for (; first + kStep <= count; first += kStep) {
    for (size_t i = 0; i < kStep; ++i) to[first + i] = kFunction(from[first + i]...);
  }
  for (; first < count; ++first) to[first] = kFunction(from[first]...);
}

/// A MapKernel.
template <class T, auto kFunction>
void on_each(const void* from, void* to, size_t count) {
  for_elements<kFunction>(count, static_cast<decltype(kFunction(T{}))*>(to),
                          static_cast<const T*>(from));
}

/// A PairKernel.
template <class T, auto kFunction>
void on_pairs(const void* a, const void* b, void* to, size_t count) {
  for_elements<kFunction>(count, static_cast<decltype(kFunction(T{}, T{}))*>(to),
                          static_cast<const T*>(a), static_cast<const T*>(b));
}

/// Calls `visitor` with a zero of an integer type. Bool counts as uint8.
template <class Visitor>
auto visit_integer(DataType type, const Visitor& visitor) {
  // clang-format off
  switch (type) {
    case DataType::Int8: return visitor(int8_t{});
    case DataType::Int16: return visitor(int16_t{});
    case DataType::UInt16: return visitor(uint16_t{});
    case DataType::Int32: return visitor(int32_t{});
    case DataType::UInt32: return visitor(uint32_t{});
    case DataType::Int64: return visitor(int64_t{});
    case DataType::UInt64: return visitor(uint64_t{});
    default: return visitor(uint8_t{});
  }
  // clang-format on
}

/// The same with float32 and float64.
template <class Visitor>
auto visit_number(DataType type, const Visitor& visitor) {
  if (type == DataType::Float32) return visitor(float{});
  return type == DataType::Float64 ? visitor(double{}) : visit_integer(type, visitor);
}

}  // namespace lamina::cpu::HWY_NAMESPACE::simd
HWY_AFTER_NAMESPACE();

#endif
