#include "cpu/simd/convert.h"

#include "cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/simd/convert.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "cpu/simd/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lamina::cpu::HWY_NAMESPACE::simd {
namespace {

constexpr hn::ScalableTag<uint8_t> kU8;
using Bytes = hn::Vec<hn::ScalableTag<uint8_t>>;

/// A product with the rounded reciprocal, corrected once by its exact remainder, is the correctly
/// rounded quotient (Brisebarre, Muller and Raina, 2004). Clamping first keeps it from overflowing.
template <class Code>
HWY_INLINE void quantize_by_reciprocal(const float* from, float scale, CodeFormat format, Code* to,
                                       size_t count) {
  const Floats reciprocal = splat(1 / scale);
  const Floats low = splat(format.low * scale);
  const Floats high = splat(format.high * scale);
  for_vectors(count, [&](size_t i, auto lanes) LAMINA_INLINE_LAMBDA {
    const Floats value = lanes.load(kF32, from + i);
    const Floats x = hn::IfThenElseZero(hn::Eq(value, value), hn::Min(hn::Max(value, low), high));
    const Floats rough = hn::Mul(x, reciprocal);
    const Floats quotient = hn::MulAdd(hn::NegMulAdd(rough, splat(scale), x), reciprocal, rough);
    store_low_bytes(hn::Add(round_in_range(quotient), hn::Set(kI32, format.zero_point)), lanes,
                    to + i);
  });
}

/// `Pointee` is Code or void.
template <class Code, class Pointee>
void quantize(const float* from, float scale, CodeFormat format, Pointee* to, size_t count) {
  if (HWY_NATIVE_FMA && scale > 0x1p-60F && scale < 0x1p60F) {
    return quantize_by_reciprocal(from, scale, format, static_cast<Code*>(to), count);
  }
  const CodeEncoder encoder(format);
  for_vectors(count, [&](size_t i, auto lanes) LAMINA_INLINE_LAMBDA {
    encoder.store(hn::Div(lanes.load(kF32, from + i), splat(scale)), lanes,
                  static_cast<Code*>(to) + i);
  });
}

template <class Code>
void scale_and_store(const float* from, float factor, CodeFormat format, void* to, size_t count) {
  const CodeEncoder encoder(format);
  for_vectors(count, [&](size_t i, auto lanes) LAMINA_INLINE_LAMBDA {
    encoder.store(hn::Mul(lanes.load(kF32, from + i), splat(factor)), lanes,
                  static_cast<Code*>(to) + i);
  });
}

template <class Code>
void quantize_each(const float* from, const float* scales, const float* zero_points,
                   CodeFormat format, void* to, size_t count) {
  for_vectors(count, [&](size_t i, auto lanes) LAMINA_INLINE_LAMBDA {
    const Floats steps = hn::Div(lanes.load(kF32, from + i), lanes.load(kF32, scales + i));
    const Floats rounded = hn::IfThenElseZero(hn::Eq(steps, steps), hn::Round(steps));
    const Floats stored = hn::Add(rounded, lanes.load(kF32, zero_points + i));
    store_low_bytes(round_in_range(hn::Min(hn::Max(stored, splat(format.low)), splat(format.high))),
                    lanes, static_cast<Code*>(to) + i);
  });
}

template <class Code>
void spelt_quantize(const float* from, const float* divisors, const float* addends,
                    CodeFormat format, void* to, size_t count) {
  for_vectors(count, [&](size_t i, auto lanes) LAMINA_INLINE_LAMBDA {
    const Floats steps =
        hn::Round(hn::Div(lanes.load(kF32, from + i), lanes.load(kF32, divisors + i)));
    store_low_bytes(
        truncate_within(hn::Add(steps, lanes.load(kF32, addends + i)), format.low, format.high),
        lanes, static_cast<Code*>(to) + i);
  });
}

template <class Code, class Pointee>
void dequantize(const Pointee* from, CodeFormat format, float scale, float* to, size_t count) {
  const CodeDecoder decoder(format);
  for_vectors(count, [&](size_t i, auto lanes) LAMINA_INLINE_LAMBDA {
    lanes.store(hn::Mul(decoder.load(lanes, static_cast<const Code*>(from) + i), splat(scale)),
                kF32, to + i);
  });
}

template <class Code>
void dequantize_each(const void* from, CodeFormat format, const float* scales,
                     const float* zero_points, float* to, size_t count) {
  const CodeDecoder decoder(format);
  for_vectors(count, [&](size_t i, auto lanes) LAMINA_INLINE_LAMBDA {
    const Floats steps = hn::Sub(decoder.load(lanes, static_cast<const Code*>(from) + i),
                                 lanes.load(kF32, zero_points + i));
    lanes.store(hn::Mul(steps, lanes.load(kF32, scales + i)), kF32, to + i);
  });
}

template <class Code>
constexpr CodeKernels kCodeKernels{quantize<Code, void>,   scale_and_store<Code>,
                                   quantize_each<Code>,    spelt_quantize<Code>,
                                   dequantize<Code, void>, dequantize_each<Code>};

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
#if HWY_ARCH_ARM_A64
  const uint8x16x4_t quarters[] = {vld1q_u8_x4(table), vld1q_u8_x4(table + 64),
                                   vld1q_u8_x4(table + 128), vld1q_u8_x4(table + 192)};
  // An index beyond a quarter leaves its lane as it is.
  const auto find = [&](uint8x16_t index) LAMINA_INLINE_LAMBDA {
    uint8x16_t found = vqtbl4q_u8(quarters[0], index);
    found = vqtbx4q_u8(found, quarters[1], veorq_u8(index, vdupq_n_u8(64)));
    found = vqtbx4q_u8(found, quarters[2], veorq_u8(index, vdupq_n_u8(128)));
    return vqtbx4q_u8(found, quarters[3], veorq_u8(index, vdupq_n_u8(192)));
  };
  // Each look-up waits for the one before, so several vectors go at once.
  for (; i + 4 * kStep <= count; i += 4 * kStep) {
    const uint8x16x4_t index = vld1q_u8_x4(from + i);
    vst1q_u8_x4(to + i,
                {find(index.val[0]), find(index.val[1]), find(index.val[2]), find(index.val[3])});
  }
  for (; i + kStep <= count; i += kStep) vst1q_u8(to + i, find(vld1q_u8(from + i)));
#endif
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

#if HWY_TARGET == HWY_AVX3
/// With VBMI, one permutation serves 128 entries.
__attribute__((target("avx512f,avx512bw,avx512vbmi,bmi2"))) void permute_through(
    const uint8_t* from, const uint8_t* table, uint8_t* to, size_t count) {
  const __m512i quarters[] = {_mm512_loadu_si512(table), _mm512_loadu_si512(table + 64),
                              _mm512_loadu_si512(table + 128), _mm512_loadu_si512(table + 192)};
  for (size_t i = 0; i < count; i += 64) {
    const __mmask64 lanes = _bzhi_u64(~uint64_t{0}, static_cast<unsigned>(HWY_MIN(count - i, 64)));
    const __m512i index = _mm512_maskz_loadu_epi8(lanes, from + i);
    const __m512i lower = _mm512_permutex2var_epi8(quarters[0], index, quarters[1]);
    const __m512i upper = _mm512_permutex2var_epi8(quarters[2], index, quarters[3]);
    _mm512_mask_storeu_epi8(to + i, lanes,
                            _mm512_mask_blend_epi8(_mm512_movepi8_mask(index), lower, upper));
  }
}
#endif

void clamp_bytes(const uint8_t* from, uint8_t flip_before, uint8_t low, uint8_t high,
                 uint8_t flip_after, uint8_t* to, size_t count) {
  for_vectors<hn::MaxLanes(kU8)>(count, [&](size_t i, auto lanes) LAMINA_INLINE_LAMBDA {
    const Bytes ordered = hn::Xor(lanes.load(kU8, from + i), hn::Set(kU8, flip_before));
    const Bytes clamped = hn::Min(hn::Max(ordered, hn::Set(kU8, low)), hn::Set(kU8, high));
    lanes.store(hn::Xor(clamped, hn::Set(kU8, flip_after)), kU8, to + i);
  });
}

}  // namespace

const ConvertKernels& convert_kernels([[maybe_unused]] InstructionSet set) {
  static constexpr ConvertKernels kKernels{quantize<uint8_t, uint8_t>, dequantize<uint8_t, uint8_t>,
                                           look_up, clamp_bytes};
#if HWY_TARGET == HWY_AVX3
  // Nearly all processors with VNNI have VBMI. Plain AVX512 leaves it out, so that both are tested.
  static constexpr ConvertKernels kWithVbmi{kKernels.quantize, kKernels.dequantize, permute_through,
                                            clamp_bytes};
  if (set >= InstructionSet::Avx512Vnni && __builtin_cpu_supports("avx512vbmi")) return kWithVbmi;
#endif
  return kKernels;
}

const CodeKernels& code_kernels(size_t element_bytes) {
  return element_bytes == 1 ? kCodeKernels<uint8_t> : kCodeKernels<uint16_t>;
}

void round_to_grid(const float* from, float low, float high, float scale, float* to, size_t count) {
  for_vectors(count, [=](size_t i, auto lanes) LAMINA_INLINE_LAMBDA {
    const Floats clamped = at_most(at_least(lanes.load(kF32, from + i), splat(low)), splat(high));
    const Floats steps = hn::Mul(hn::Sub(clamped, splat(low)), splat(1 / scale));
    const Floats below = hn::Floor(steps);
    const Floats up = hn::IfThenElseZero(hn::Ge(hn::Sub(steps, below), splat(0.5F)), splat(1));
    lanes.store(hn::Add(hn::Mul(hn::Add(below, up), splat(scale)), splat(low)), kF32, to + i);
  });
}

}  // namespace lamina::cpu::HWY_NAMESPACE::simd
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lamina::cpu {

const ConvertKernels& convert_kernels(InstructionSet set) {
  return LAMINA_FOR_TARGET(set, simd::convert_kernels)(set);
}

const CodeKernels& code_kernels(InstructionSet set, size_t element_bytes) {
  return LAMINA_FOR_TARGET(set, simd::code_kernels)(element_bytes);
}

RoundToGrid grid_kernel(InstructionSet set) { return LAMINA_FOR_TARGET(set, simd::round_to_grid); }

}  // namespace lamina::cpu
#endif
