#include "cpu/products/partial_sums.h"

#include <algorithm>

#include "cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/products/partial_sums.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "cpu/products/epilogue-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lamina::cpu::HWY_NAMESPACE::products {
namespace {

/// It wraps, as an extreme bias may make it.
HWY_INLINE int64_t wide_total(int64_t earlier, int32_t latest) {
  return static_cast<int64_t>(static_cast<uint64_t>(earlier) +
                              static_cast<uint64_t>(int64_t{latest}));
}

// The compiler vectorises the loops over lanes, as far as the processor has 64-bit operations.

void add_wide(const WideSums& sums, int64_t* totals) {
  for (size_t pixel = 0; pixel < sums.pixels; ++pixel, totals += sums.step) {
    const int64_t* const earlier = sums.earlier + pixel * sums.earlier_step;
    const int32_t* const latest = sums.latest + pixel * sums.step;
    for (size_t first = sums.channels.begin; first < sums.channels.end; first += kLanes) {
      int64_t lanes[kLanes];
      for (size_t i = 0; i < kLanes; ++i)
        lanes[i] = wide_total(earlier[first + i], latest[first + i]);
      std::copy_n(lanes, kLanes, totals + first);
    }
  }
}

template <class Access>
HWY_INLINE void requantize_wide_vector(const WideSums& sums, const Epilogue& epilogue, size_t first,
                                       Access access, int16_t* to, size_t to_step) {
  const Clamp clamp(epilogue.bounds);
  const Floats scales = access.load(epilogue.scales + first);
  const int64_t* earlier = sums.earlier + first;
  const int32_t* latest = sums.latest + first;
  for (size_t pixel = 0; pixel < sums.pixels; ++pixel) {
    HWY_ALIGN float lanes[kLanes];
    for (size_t i = 0; i < kLanes; ++i)
      lanes[i] = static_cast<float>(wide_total(earlier[i], latest[i]));
    access.store(narrow(round_in_range(clamp(hn::Mul(hn::Load(kFloats, lanes), scales)))),
                 to + pixel * to_step + first);
    earlier += sums.earlier_step;
    latest += sums.step;
  }
}

void requantize_wide(const WideSums& sums, const Epilogue& epilogue, int16_t* to, size_t to_step) {
  const Interval channels = sums.channels;
  if (channels.size() < kLanes)
    return requantize_wide_vector(sums, epilogue, channels.begin, PartVector{channels.size()}, to,
                                  to_step);
  for (size_t first = channels.begin; first < channels.end; first += kLanes) {
    requantize_wide_vector(sums, epilogue, std::min(first, channels.end - kLanes), WholeVectors{},
                           to, to_step);
  }
}

/// A chunk's last vector spills into the next chunk, so those come first, and in order.
template <size_t kWidth>
void add_overlaps_in(const OverlappingChunks& chunks, float* to) {
  const hn::CappedTag<float, kWidth> d;
  using Sums = hn::Vec<decltype(d)>;
  for (size_t first = round_up(chunks.length, kWidth); first > 0;) {
    first -= kWidth;
    const Sums biases =
        chunks.biases == nullptr ? hn::Zero(d) : hn::LoadU(d, chunks.biases + first);
    for (size_t chunk = 0; chunk < chunks.count; chunk += kOverlapTile) {
      Sums sums[kOverlapTile];
      LAMINA_UNROLL
      for (Sums& sum : sums) sum = biases;
      for (const Overlap& overlap : chunks.overlaps) {
        if (overlap.count <= first) continue;
        const auto counts = hn::FirstN(d, std::min(overlap.count - first, kWidth));
        const float* const values = overlap.values + chunk * chunks.step + first;
        LAMINA_UNROLL
        for (size_t i = 0; i < kOverlapTile; ++i)
          sums[i] =
              hn::Add(sums[i], hn::IfThenElseZero(counts, hn::LoadU(d, values + i * chunks.step)));
      }
      LAMINA_UNROLL
      for (size_t i = 0; i < kOverlapTile; ++i)
        hn::StoreU(sums[i], d, to + (chunk + i) * chunks.length + first);
    }
  }
}

void add_overlaps(const OverlappingChunks& chunks, float* to) {
  constexpr size_t kFewestLanes = 4;
  // Stores of short chunks overlap less, and cross fewer cache lines, in narrow vectors.
  if (chunks.length <= kFewestLanes) return add_overlaps_in<kFewestLanes>(chunks, to);
  add_overlaps_in<kLanes>(chunks, to);
}

}  // namespace

const PartialSumKernels& partial_sum_kernels() {
  static constexpr PartialSumKernels kKernels{add_wide, requantize_wide, add_overlaps};
  return kKernels;
}

}  // namespace lamina::cpu::HWY_NAMESPACE::products
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lamina::cpu {

const PartialSumKernels& partial_sum_kernels(InstructionSet set) {
  return LAMINA_FOR_TARGET(set, products::partial_sum_kernels)();
}

}  // namespace lamina::cpu
#endif
