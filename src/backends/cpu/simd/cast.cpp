#include "cpu/simd/cast.h"

#include <bit>
#include <limits>
#include <type_traits>

#include "cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/simd/cast.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "cpu/simd/halves-inl.h"
#include "cpu/simd/plain_loops-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lamina::cpu::HWY_NAMESPACE::simd {
namespace {

template <class To, class From>
HWY_INLINE To converted(From value) {
  return static_cast<To>(value);
}

/// Truncates and saturates, with NaN as zero.
template <class To, class From>
HWY_INLINE To saturated(From value) {
  using Limits = std::numeric_limits<To>;
  constexpr auto kLeast = static_cast<From>(Limits::min());
  constexpr From kBeyond = 2 * static_cast<From>(To{1} << (Limits::digits - 1));
  const From bounded = value < kLeast ? kLeast : value;
  const auto truncated = static_cast<To>(bounded < kBeyond ? bounded : 0);
  return value >= kBeyond ? Limits::max() : truncated;
}

template <class From>
HWY_INLINE uint8_t is_nonzero(From value) {
  return value != 0;
}

template <class To>
HWY_INLINE To from_flag(uint8_t flag) {
  return static_cast<To>(static_cast<uint8_t>(flag != 0));
}

HWY_INLINE float from_bfloat16(uint16_t bits) {
  return std::bit_cast<float>(uint32_t{bits} << 16U);
}

HWY_INLINE uint16_t to_bfloat16(uint32_t bits) {
  const uint32_t rounded = bits + 0x7FFFU + ((bits >> 16U) & 1U);
  const bool is_nan = (bits & 0x7FFFFFFFU) > 0x7F800000U;
  return static_cast<uint16_t>((is_nan ? bits | 0x400000U : rounded) >> 16U);
}

constexpr auto kHalfBits = kNarrow<uint16_t>;

void from_halves(const void* from, void* to, size_t count) {
  for_vectors(count, [=](size_t i, auto lanes) LAMINA_INLINE_LAMBDA {
    lanes.store(widen_halves(lanes.load(kHalfBits, static_cast<const uint16_t*>(from) + i)), kF32,
                static_cast<float*>(to) + i);
  });
}

HWY_INLINE auto narrow_to_halves(Floats value) {
#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2 || HWY_ARCH_ARM_A64
  return hn::BitCast(kHalfBits, hn::DemoteTo(kNarrow<hwy::float16_t>, value));
#else
  // Highway's own conversion neither rounds nor keeps infinities where it has to emulate it.
  constexpr int32_t kRebias = (127 - 15) << 23;
  constexpr int32_t kHalfInfinity = 0x7C00;
  const auto ints = [](int32_t number) LAMINA_INLINE_LAMBDA { return hn::Set(kI32, number); };
  const Floats size = hn::Abs(value);
  const Ints bits = hn::BitCast(kI32, size);
  const Ints to_even = hn::Add(hn::And(hn::ShiftRight<13>(bits), ints(1)), ints(0xFFF - kRebias));
  const Ints normal = hn::Min(hn::ShiftRight<13>(hn::Add(bits, to_even)), ints(kHalfInfinity));
  // One half's last place is worth 2^-24, as a denormal float16's is.
  const Ints denormal = hn::And(hn::BitCast(kI32, hn::Add(size, splat(0.5F))), ints(0x7FF));
  Ints half = hn::IfThenElse(hn::RebindMask(kI32, hn::Lt(size, splat(0x1p-14F))), denormal, normal);
  half = hn::IfThenElse(hn::RebindMask(kI32, hn::IsNaN(value)), ints(0x7E00), half);
  const Ints sign = hn::And(hn::ShiftRight<16>(hn::BitCast(kI32, value)), ints(0x8000));
  return hn::DemoteTo(kHalfBits, hn::Or(half, sign));
#endif
}

void to_halves(const void* from, void* to, size_t count) {
  for_vectors(count, [=](size_t i, auto lanes) LAMINA_INLINE_LAMBDA {
    lanes.store(narrow_to_halves(lanes.load(kF32, static_cast<const float*>(from) + i)), kHalfBits,
                static_cast<uint16_t*>(to) + i);
  });
}

/// `saturated` for a type of 8 or 16 bits, in far fewer steps than the compiler finds.
template <class To>
void floats_to_narrow(const void* from, void* to, size_t count) {
  using Limits = std::numeric_limits<To>;
  for_vectors(count, [=](size_t i, auto lanes) LAMINA_INLINE_LAMBDA {
    const Floats value = lanes.load(kF32, static_cast<const float*>(from) + i);
    store_low_bytes(truncate_within(value, Limits::min(), Limits::max()), lanes,
                    static_cast<std::make_unsigned_t<To>*>(to) + i);
  });
}

template <class From>
MapKernel cast_from(DataType to) {
  if (to == DataType::Bool) return on_each<From, is_nonzero<From>>;
  return visit_number(to, []<class To>(To) -> MapKernel {
    if constexpr (std::is_floating_point_v<To>) {
      return on_each<From, converted<To, From>>;
    } else if constexpr (std::is_same_v<From, float> && sizeof(To) <= 2) {
      return floats_to_narrow<To>;
    } else if constexpr (std::is_floating_point_v<From>) {
      return on_each<From, saturated<To, From>>;
    } else {
      // A sign matters only where it is extended, so most kernels serve four pairs of types.
      using Source =
          std::conditional_t<sizeof(From) < sizeof(To), From, std::make_unsigned_t<From>>;
      return on_each<Source, converted<std::make_unsigned_t<To>, Source>>;
    }
  });
}

}  // namespace

MapKernel cast_kernel(DataType from, DataType to) {
  using enum DataType;
  if (from == Float16 || from == BFloat16) {
    if (to != Float32) return nullptr;
    return from == Float16 ? from_halves : on_each<uint16_t, from_bfloat16>;
  }
  if (to == Float16 || to == BFloat16) {
    if (from == Float32) return to == Float16 ? to_halves : on_each<uint32_t, to_bfloat16>;
    if (from != Float64) return nullptr;
    return to == Float16 ? on_each<double, converted<Half, double>>
                         : on_each<double, converted<lamina::BFloat16, double>>;
  }
  if (from != Bool) return visit_number(from, [=]<class T>(T) { return cast_from<T>(to); });
  return visit_number(to, []<class T>(T) -> MapKernel { return on_each<uint8_t, from_flag<T>>; });
}

}  // namespace lamina::cpu::HWY_NAMESPACE::simd
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lamina::cpu {

MapKernel cast_kernel(InstructionSet set, DataType from, DataType to) {
  return LAMINA_FOR_TARGET(set, simd::cast_kernel)(from, to);
}

}  // namespace lamina::cpu
#endif
