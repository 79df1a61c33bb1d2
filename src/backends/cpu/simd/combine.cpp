#include "cpu/simd/combine.h"

#include <type_traits>

#include "cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/simd/combine.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "cpu/simd/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lamina::cpu::HWY_NAMESPACE::simd {
namespace {

template <ScatterFunction kFunction, class T>
HWY_INLINE T combined(T value, T update) {
  using enum ScatterFunction;
  if constexpr (kFunction == Max || kFunction == Min) {
    if constexpr (std::is_floating_point_v<T>) {
      if (HWY_UNLIKELY(__builtin_isnan(update))) return update;
    }
    return (kFunction == Max ? update > value : update < value) ? update : value;
  } else {
    using Wrapping = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;
    const auto a = static_cast<Wrapping>(value);
    const auto b = static_cast<Wrapping>(update);
    return static_cast<T>(kFunction == Add ? a + b : kFunction == Sub ? a - b : a * b);
  }
}

template <ScatterFunction kFunction>
HWY_INLINE Floats combined_lanes(Floats values, Floats updates) {
  using enum ScatterFunction;
  if constexpr (kFunction == Add) return hn::Add(values, updates);
  if constexpr (kFunction == Sub) return hn::Sub(values, updates);
  if constexpr (kFunction == Mul) return hn::Mul(values, updates);
  return extreme_of < kFunction == Max > (values, updates);
}

/// A `kLength` that is not 0 stands in for `length`.
template <ScatterFunction kFunction, class T, size_t kLength>
HWY_INLINE void combine_runs(void* data, const void* updates, std::span<const RunPlaces> runs,
                             size_t length) {
  for (const RunPlaces run : runs) {
    T* const values = reinterpret_cast<T*>(static_cast<std::byte*>(data) + run.data);
    const T* const own =
        reinterpret_cast<const T*>(static_cast<const std::byte*>(updates) + run.update);
    if constexpr (kLength > 0) {
      LAMINA_UNROLL
      for (size_t i = 0; i < kLength; ++i) values[i] = combined<kFunction>(values[i], own[i]);
      continue;
    }
    size_t i = 0;
    if constexpr (std::is_same_v<T, float>) {
      for (; i + kLanes <= length; i += kLanes) {
        hn::StoreU(combined_lanes<kFunction>(hn::LoadU(kF32, values + i), hn::LoadU(kF32, own + i)),
                   kF32, values + i);
      }
    }
    for (; i < length; ++i) values[i] = combined<kFunction>(values[i], own[i]);
  }
}

template <ScatterFunction kFunction, class T>
void combine(void* data, const void* updates, std::span<const RunPlaces> runs, size_t length) {
  if (length == 1) return combine_runs<kFunction, T, 1>(data, updates, runs, length);
  if constexpr (std::is_same_v<T, float>) {
    if (length == 2) return combine_runs<kFunction, T, 2>(data, updates, runs, length);
    if (length == 3) return combine_runs<kFunction, T, 3>(data, updates, runs, length);
    if (length == 4) return combine_runs<kFunction, T, 4>(data, updates, runs, length);
  }
  combine_runs<kFunction, T, 0>(data, updates, runs, length);
}

/// Integers that wrap give the same bits with a sign as without one.
template <class T, class Wrapping = T>
CombineRuns combine_as(ScatterFunction function) {
  using enum ScatterFunction;
  if (function == Add) return combine<Add, Wrapping>;
  if (function == Sub) return combine<Sub, Wrapping>;
  if (function == Mul) return combine<Mul, Wrapping>;
  return function == Max ? combine<Max, T> : combine<Min, T>;
}

}  // namespace

CombineRuns combine_kernel(ScatterFunction function, DataType type) {
  switch (type) {
    case DataType::Float32:
      return combine_as<float>(function);
    case DataType::Float64:
      return combine_as<double>(function);
    case DataType::Int8:
      return combine_as<int8_t, uint8_t>(function);
    case DataType::UInt8:
      return combine_as<uint8_t>(function);
    case DataType::Int16:
      return combine_as<int16_t, uint16_t>(function);
    case DataType::UInt16:
      return combine_as<uint16_t>(function);
    case DataType::Int32:
      return combine_as<int32_t, uint32_t>(function);
    case DataType::UInt32:
      return combine_as<uint32_t>(function);
    case DataType::Int64:
      return combine_as<int64_t, uint64_t>(function);
    case DataType::UInt64:
      return combine_as<uint64_t>(function);
    default:
      return nullptr;
  }
}

}  // namespace lamina::cpu::HWY_NAMESPACE::simd
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lamina::cpu {

CombineRuns combine_kernel(InstructionSet set, ScatterFunction function, DataType type) {
  return LAMINA_FOR_TARGET(set, simd::combine_kernel)(function, type);
}

}  // namespace lamina::cpu
#endif
