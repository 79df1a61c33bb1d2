#include "cpu/products/skipping_tiles.h"

#include <algorithm>
#include <bit>

#include "core/rounding.h"

#include "cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/products/skipping_tiles.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "cpu/products/epilogue-inl.h"
#include "cpu/products/tile_functions-inl.h"
#include "cpu/simd/mask_bits-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lamina::cpu::HWY_NAMESPACE::products {
namespace {

static_assert(kSlabDepth == simd::kWordBits);

HWY_NOINLINE uint64_t few_non_zeros(const float* values, size_t count) {
  return simd::mask_bits(kFloats, [&](size_t i) LAMINA_INLINE_LAMBDA {
    const Floats zero = hn::Zero(kFloats);
    if (i + kLanes <= count) return hn::Not(hn::Eq(hn::LoadU(kFloats, values + i), zero));
    return hn::Not(hn::Eq(i < count ? load_first(kFloats, values + i, count - i) : zero, zero));
  });
}

/// A NaN counts as not zero.
HWY_INLINE uint64_t non_zeros(const float* values, size_t count) {
  if (count < kSlabDepth) return few_non_zeros(values, count);
  return ~simd::mask_bits(kFloats, [&](size_t i) LAMINA_INLINE_LAMBDA {
    return hn::Eq(hn::LoadU(kFloats, values + i), hn::Zero(kFloats));
  });
}

void mark_pixels(const MarkedPixels& given) {
  const MarkedPixels pixels = given;
  for (size_t pixel = 0; pixel < pixels.windows.size(); ++pixel) {
    const float* const window = pixels.windows[pixel];
    uint64_t* bits = pixels.bits + pixel;
    for (Slab& slab : pixels.slabs) {
      *bits = non_zeros(window + slab.input, slab.length);
      slab.used |= *bits;
      bits += pixels.windows.size();
    }
  }
}

/// Fetches the rows of a slab that will be used, a few for each pixel of the slab before it.
template <size_t kWidth, size_t kPanels>
class RowFetcher {
 public:
  HWY_INLINE RowFetcher(const MarkedPixels& pixels, const PanelGroup& group, size_t slab)
      : panel_step_(group.panel_step) {
    // After the last slab comes the first of the next group.
    const bool wraps = slab == pixels.slabs.size();
    const Slab& next = pixels.slabs[wraps ? 0 : slab];
    weights_ = group.weights + (wraps ? kPanels * panel_step_ : 0) + next.depth * kRow;
    rows_ = group.prefetches ? next.used : 0;
    pace_ = divide_rounding_up(static_cast<size_t>(std::popcount(rows_)), pixels.windows.size());
  }

  HWY_INLINE void fetch_some() {
    for (size_t n = 0; n < pace_ && rows_ != 0; ++n, rows_ &= rows_ - 1) {
      const float* const row = weights_ + static_cast<size_t>(std::countr_zero(rows_)) * kRow;
      LAMINA_UNROLL
      for (size_t panel = 0; panel < kPanels; ++panel) {
        LAMINA_UNROLL
        for (size_t i = 0; i < kRow; i += 16)
          __builtin_prefetch(row + panel * panel_step_ + i, 0, 2);
      }
    }
  }

 private:
  static constexpr size_t kRow = kWidth * kLanes;

  size_t panel_step_;
  const float* weights_;
  uint64_t rows_;
  size_t pace_;
};

template <size_t kWidth, size_t kPanels>
HWY_NOINLINE void multiply_group(const MarkedPixels pixels, const PanelGroup group) {
  constexpr size_t kVectors = kWidth * kPanels;
  constexpr size_t kRow = kWidth * kLanes;
  const size_t count = pixels.windows.size();
  TilePlace<1, kVectors, WholeVectors> place{
      {}, group.first_channel, group.first_channel, 0, group.channel_count - kLanes};
  Floats biases[kVectors];
  LAMINA_UNROLL
  for (size_t v = 0; v < kVectors; ++v)
    biases[v] = group.biases == nullptr ? hn::Zero(kFloats) : place.per_channel(group.biases, v);

  const uint64_t* marks = pixels.bits;
  for (size_t index = 0; index < pixels.slabs.size(); ++index) {
    const Slab slab = pixels.slabs[index];
    const bool is_last = index + 1 == pixels.slabs.size();
    const float* panels[kPanels];
    LAMINA_UNROLL
    for (size_t panel = 0; panel < kPanels; ++panel)
      panels[panel] = opaque(group.weights + panel * group.panel_step + slab.depth * kRow);
    RowFetcher<kWidth, kPanels> fetcher(pixels, group, index + 1);
    auto* totals = reinterpret_cast<Floats*>(group.totals);
    for (size_t pixel = 0; pixel < count; ++pixel, totals += kVectors) {
      fetcher.fetch_some();
      const Floats* const initial = opaque<const Floats*>(index == 0 ? biases : totals);
      Floats sums[kVectors];
      LAMINA_UNROLL
      for (size_t v = 0; v < kVectors; ++v) sums[v] = initial[v];
      const float* const input = pixels.windows[pixel] + slab.input;
      for (uint64_t bits = *marks++; bits != 0; bits &= bits - 1) {
        const auto k = static_cast<size_t>(std::countr_zero(bits));
        const Floats value = hn::Set(kFloats, input[k]);
        LAMINA_UNROLL
        for (size_t v = 0; v < kVectors; ++v) {
          const float* const row = panels[v / kWidth] + k * kRow;
          sums[v] = hn::MulAdd(value, hn::LoadU(kFloats, row + v % kWidth * kLanes), sums[v]);
        }
      }
      if (is_last) {
        finish_floats(sums, *group.epilogue, group.destination, place);
        place.first += group.output_step;
      } else {
        LAMINA_UNROLL
        for (size_t v = 0; v < kVectors; ++v) totals[v] = sums[v];
      }
    }
  }
}

template <size_t kWidth, size_t kPanels = kMostSkippingVectors / kWidth>
HWY_INLINE void multiply_panels(const MarkedPixels& pixels, const PanelGroup& group) {
  if (group.panels == kPanels) {
    multiply_group<kWidth, kPanels>(pixels, group);
  } else if constexpr (kWidth * (kPanels - 1) >= kFewestSkippingVectors) {
    multiply_panels<kWidth, kPanels - 1>(pixels, group);
  }
}

void multiply_marked(const MarkedPixels& pixels, const PanelGroup& group) {
  if constexpr (!kManyRegisters) {
    multiply_panels<2>(pixels, group);
  } else if (group.panel_vectors == 4) {
    multiply_panels<4>(pixels, group);
  } else {
    multiply_panels<3, 3>(pixels, group);
  }
}

}  // namespace

SkippingKernels skipping_kernels() { return {non_zeros, mark_pixels, multiply_marked}; }

}  // namespace lamina::cpu::HWY_NAMESPACE::products
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lamina::cpu {

SkippingKernels skipping_kernels(InstructionSet set) {
  return LAMINA_FOR_TARGET(set, products::skipping_kernels)();
}

}  // namespace lamina::cpu
#endif
