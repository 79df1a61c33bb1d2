#include "cpu/simd/convert.h"

#include "cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/simd/convert.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "cpu/simd/halves-inl.h"
#include "cpu/simd/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lamina::cpu::HWY_NAMESPACE::simd {
namespace {

constexpr hn::ScalableTag<uint8_t> kU8;
constexpr hn::Rebind<uint16_t, hn::ScalableTag<float>> kNarrowU16;
using Bytes = hn::Vec<hn::ScalableTag<uint8_t>>;

// From float16's exponent bias to float32's.
constexpr int32_t kRebias = (127 - 15) << 23;
constexpr int32_t kHalfInfinity = 0x7C00;

HWY_INLINE Ints ints(int32_t value) { return hn::Set(kI32, value); }

void quantize(const float* from, float scale, ByteFormat format, uint8_t* to, size_t count) {
  const ByteEncoder encoder(format);
  for_vectors(count, [&](size_t i, auto lanes) LAMINA_INLINE_LAMBDA {
    encoder.store(hn::Div(lanes.load(kF32, from + i), splat(scale)), lanes, to + i);
  });
}

void dequantize(const uint8_t* from, ByteFormat format, float scale, float* to, size_t count) {
  const ByteDecoder decoder(format);
  for_vectors(count, [&](size_t i, auto lanes) LAMINA_INLINE_LAMBDA {
    lanes.store(hn::Mul(decoder.load(lanes, from + i), splat(scale)), kF32, to + i);
  });
}

void from_halves(const uint16_t* from, float* to, size_t count) {
  for_vectors(count, [&](size_t i, auto lanes) LAMINA_INLINE_LAMBDA {
    lanes.store(widen_halves(lanes.load(kNarrowU16, from + i)), kF32, to + i);
  });
}

// Highway's own conversion neither rounds nor keeps infinities where it has to emulate it.
void to_halves(const float* from, uint16_t* to, size_t count) {
  for_vectors(count, [&](size_t i, auto lanes) LAMINA_INLINE_LAMBDA {
    const Floats value = lanes.load(kF32, from + i);
    const Floats size = hn::Abs(value);
    const Ints bits = hn::BitCast(kI32, size);
    const Ints to_even = hn::Add(hn::And(hn::ShiftRight<13>(bits), ints(1)), ints(0xFFF - kRebias));
    const Ints normal = hn::Min(hn::ShiftRight<13>(hn::Add(bits, to_even)), ints(kHalfInfinity));
    // One half's last place is worth 2^-24, as a denormal float16's is.
    const Ints denormal = hn::And(hn::BitCast(kI32, hn::Add(size, splat(0.5F))), ints(0x7FF));
    Ints half =
        hn::IfThenElse(hn::RebindMask(kI32, hn::Lt(size, splat(0x1p-14F))), denormal, normal);
    half = hn::IfThenElse(hn::RebindMask(kI32, hn::IsNaN(value)), ints(0x7E00), half);
    const Ints sign = hn::And(hn::ShiftRight<16>(hn::BitCast(kI32, value)), ints(0x8000));
    lanes.store(hn::DemoteTo(kNarrowU16, hn::Or(half, sign)), kNarrowU16, to + i);
  });
}

/// Looks up in `kSize` entries: a shuffle serves sixteen, and each higher bit picks a half.
template <size_t kSize>
HWY_INLINE Bytes look_up_in(const uint8_t* table, Bytes index, Bytes low_bits) {
  if constexpr (kSize == 16) {
    return hn::TableLookupBytes(hn::LoadDup128(kU8, table), low_bits);
  } else {
    constexpr size_t kHalf = kSize / 2;
    const Bytes lower = look_up_in<kHalf>(table, index, low_bits);
    const Bytes upper = look_up_in<kHalf>(table + kHalf, index, low_bits);
    return hn::IfThenElse(hn::TestBit(index, hn::Set(kU8, kHalf)), upper, lower);
  }
}

void look_up(const uint8_t* from, const uint8_t* table, uint8_t* to, size_t count) {
  constexpr size_t kStep = hn::MaxLanes(kU8);
  size_t i = 0;
  // Sixteen bytes at a time would be no faster than one.
  if constexpr (kStep > 16) {
    HWY_ALIGN uint8_t aligned[256];
    hwy::CopyBytes<sizeof aligned>(table, aligned);
    for (; i + kStep <= count; i += kStep) {
      const Bytes index = hn::LoadU(kU8, from + i);
      const Bytes low_bits = hn::And(index, hn::Set(kU8, 15));
      hn::StoreU(look_up_in<256>(opaque(aligned), index, low_bits), kU8, to + i);
    }
  }
  for (; i < count; ++i) to[i] = table[from[i]];
}

void clamp_bytes(const uint8_t* from, uint8_t flip_before, uint8_t low, uint8_t high,
                 uint8_t flip_after, uint8_t* to, size_t count) {
  for_vectors<hn::MaxLanes(kU8)>(count, [&](size_t i, auto lanes) LAMINA_INLINE_LAMBDA {
    const Bytes ordered = hn::Xor(lanes.load(kU8, from + i), hn::Set(kU8, flip_before));
    const Bytes clamped = hn::Min(hn::Max(ordered, hn::Set(kU8, low)), hn::Set(kU8, high));
    lanes.store(hn::Xor(clamped, hn::Set(kU8, flip_after)), kU8, to + i);
  });
}

}  // namespace

const ConvertKernels& convert_kernels() {
  static constexpr ConvertKernels kKernels{quantize,  dequantize, from_halves,
                                           to_halves, look_up,    clamp_bytes};
  return kKernels;
}

}  // namespace lamina::cpu::HWY_NAMESPACE::simd
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lamina::cpu {

const ConvertKernels& convert_kernels(InstructionSet set) {
  return LAMINA_FOR_TARGET(set, simd::convert_kernels)();
}

}  // namespace lamina::cpu
#endif
