#include "cpu/products/stacked_rows.h"

#include "cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/products/stacked_rows.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "cpu/simd/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lamina::cpu::HWY_NAMESPACE::products {
namespace {

constexpr hn::ScalableTag<uint8_t> kRowBytes;
constexpr hn::ScalableTag<uint32_t> kStacks;
using RowPointers = std::array<const uint8_t*, kStackRows>;

HWY_INLINE void stack_one_vector(const RowPointers& rows, size_t i, uint8_t flip, uint32_t* to) {
  const auto row = [&](size_t index) LAMINA_INLINE_LAMBDA {
    return hn::PromoteTo(kStacks, hn::LoadU(simd::kNarrowU8, rows[index] + i));
  };
  const auto stacks = hn::Or(hn::Or(row(0), hn::ShiftLeft<8>(row(1))),
                             hn::Or(hn::ShiftLeft<16>(row(2)), hn::ShiftLeft<24>(row(3))));
  hn::StoreU(hn::Xor(stacks, hn::Set(kStacks, flip * 0x01010101U)), kStacks, to + i);
}

template <bool kFlips>
HWY_INLINE void stack_four_vectors(const RowPointers& rows, size_t i, uint8_t flip, uint32_t* to) {
  const auto row = [&](size_t index) LAMINA_INLINE_LAMBDA {
    auto bytes = hn::LoadU(kRowBytes, rows[index] + i);
    // x86 interleaves within 128 bits, so each such part first gets a word of every result.
#if HWY_TARGET == HWY_AVX3
    bytes.raw = _mm512_maskz_permutexvar_epi32(
        0xFFFF, _mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15), bytes.raw);
#elif HWY_TARGET == HWY_AVX2
    bytes.raw = _mm256_permutevar8x32_epi32(bytes.raw, _mm256_setr_epi32(0, 2, 4, 6, 1, 3, 5, 7));
#endif
    return kFlips ? hn::Xor(bytes, hn::Set(kRowBytes, flip)) : bytes;
  };
#if HWY_ARCH_ARM_A64
  hn::StoreInterleaved4(row(0), row(1), row(2), row(3), kRowBytes,
                        reinterpret_cast<uint8_t*>(to + i));
#else
  const hn::ScalableTag<uint16_t> pairs;
  const auto a = row(0), b = row(1), c = row(2), d = row(3);
  const auto store = [&](auto top, auto bottom, uint32_t* first) LAMINA_INLINE_LAMBDA {
    const auto x = hn::BitCast(pairs, top), y = hn::BitCast(pairs, bottom);
    hn::StoreU(hn::BitCast(kStacks, hn::InterleaveLower(pairs, x, y)), kStacks, first);
    hn::StoreU(hn::BitCast(kStacks, hn::InterleaveUpper(pairs, x, y)), kStacks,
               first + simd::kLanes);
  };
  store(hn::InterleaveLower(kRowBytes, a, b), hn::InterleaveLower(kRowBytes, c, d), to + i);
  store(hn::InterleaveUpper(kRowBytes, a, b), hn::InterleaveUpper(kRowBytes, c, d),
        to + i + 2 * simd::kLanes);
#endif
}

template <bool kFlips>
HWY_INLINE void stack_pixels(const RowsToStack job) {
  constexpr size_t kWide = hn::MaxLanes(kRowBytes);
  for (size_t pixel = 0; pixel < job.pixels; ++pixel) {
    size_t i = pixel * job.pixel_step;
    const size_t end = i + job.channels;
    for (const size_t wide = end - job.channels % kWide; i != wide; i += kWide)
      stack_four_vectors<kFlips>(job.rows, i, job.flip, job.to);
    for (; i < end; i += simd::kLanes)
      stack_one_vector(job.rows, HWY_MIN(i, end - simd::kLanes), job.flip, job.to);
  }
}

}  // namespace

void stack_rows(const RowsToStack& job) {
  job.flip == 0 ? stack_pixels<false>(job) : stack_pixels<true>(job);
}

}  // namespace lamina::cpu::HWY_NAMESPACE::products
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lamina::cpu {

StackRows stacking_kernel(InstructionSet set) {
  return LAMINA_FOR_TARGET(set, products::stack_rows);
}

}  // namespace lamina::cpu
#endif
