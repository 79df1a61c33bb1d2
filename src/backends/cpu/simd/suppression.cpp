#include "cpu/simd/suppression.h"

#include <bit>
#include <limits>

#include "cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/simd/suppression.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "cpu/simd/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lamina::cpu::HWY_NAMESPACE::simd {
namespace {

template <class Mask>
HWY_INLINE uint32_t lane_bits(Mask mask) {
  uint8_t bytes[8] = {};
  hn::StoreMaskBits(kF32, mask, bytes);
  return bytes[0] | (uint32_t{bytes[1]} << 8U);
}

size_t find_above(const float* scores, size_t count, float threshold, uint64_t* indices) {
  uint64_t* next = indices;
  for_vectors(count, [&](size_t i, auto lanes) LAMINA_INLINE_LAMBDA {
    const Floats given = lanes.or_else(lanes.load(kF32, scores + i), splat(threshold));
    for (uint32_t bits = lane_bits(hn::Gt(given, splat(threshold))); bits != 0; bits &= bits - 1)
      *next++ = i + static_cast<size_t>(std::countr_zero(bits));
  });
  return static_cast<size_t>(next - indices);
}

size_t find_overlap(const BoxParts<float*>& kept, size_t begin, size_t end,
                    const BoxParts<float>& box, float threshold) {
  // Far more than the roundings below can lose.
  constexpr float kMargin = 1.001F;
  while (end > begin) {
    const size_t first = end - begin > kLanes ? end - kLanes : begin;
    const auto at = [&](const float* parts)
                        LAMINA_INLINE_LAMBDA { return hn::LoadU(kF32, parts + first); };
    const Floats height =
        hn::Sub(hn::Min(at(kept.bottom), splat(box.bottom)), hn::Max(at(kept.top), splat(box.top)));
    const Floats width =
        hn::Sub(hn::Min(at(kept.right), splat(box.right)), hn::Max(at(kept.left), splat(box.left)));
    const Floats shared = hn::Mul(height, width);
    const Floats joint = hn::Sub(hn::Add(at(kept.area), splat(box.area)), shared);
    const auto is_less =
        hn::Lt(hn::MulAdd(shared, splat(kMargin), splat(std::numeric_limits<float>::min())),
               hn::Mul(joint, splat(threshold)));
    const auto meets = hn::And(hn::Gt(height, hn::Zero(kF32)), hn::Gt(width, hn::Zero(kF32)));
    const uint32_t bits = lane_bits(hn::AndNot(is_less, meets)) & ((1U << (end - first)) - 1);
    if (bits != 0) return first + static_cast<size_t>(std::bit_width(bits));
    end = first;
  }
  return begin;
}

}  // namespace

const SuppressionKernels& suppression_kernels() {
  static constexpr SuppressionKernels kKernels{find_above, find_overlap};
  return kKernels;
}

}  // namespace lamina::cpu::HWY_NAMESPACE::simd
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lamina::cpu {

const SuppressionKernels& suppression_kernels(InstructionSet set) {
  return LAMINA_FOR_TARGET(set, simd::suppression_kernels)();
}

}  // namespace lamina::cpu
#endif
