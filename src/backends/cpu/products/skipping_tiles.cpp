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

HWY_NOINLINE uint64_t few_non_zeros(const float* a, const float* b, size_t count) {
  return ~simd::mask_bits(kFloats, [&](size_t i) LAMINA_INLINE_LAMBDA {
    const auto load = [&](const float* from) LAMINA_INLINE_LAMBDA {
      if (i + kLanes <= count) return hn::LoadU(kFloats, from + i);
      return i < count ? load_first(kFloats, from + i, count - i) : hn::Zero(kFloats);
    };
    return hn::Eq(hn::Or(load(a), load(b)), hn::Zero(kFloats));
  });
}

/// A NaN counts as not zero.
HWY_INLINE uint64_t non_zeros(const float* a, const float* b, size_t count) {
  if (count < kSlabDepth) return few_non_zeros(a, b, count);
  return ~simd::mask_bits(kFloats, [&](size_t i) LAMINA_INLINE_LAMBDA {
    return hn::Eq(hn::Or(hn::LoadU(kFloats, a + i), hn::LoadU(kFloats, b + i)), hn::Zero(kFloats));
  });
}

void mark_pixels(const MarkedPixels& given) {
  const MarkedPixels pixels = given;
  const size_t pairs = pixels.windows.size() / 2;
  for (size_t pair = 0; pair < pairs; ++pair) {
    const float* const first = pixels.windows[2 * pair];
    const float* const second = pixels.windows[2 * pair + 1];
    uint64_t* bits = pixels.bits + pair;
    for (Slab& slab : pixels.slabs) {
      *bits = non_zeros(first + slab.input, second + slab.input, slab.length);
      slab.used |= *bits;
      bits += pairs;
    }
  }
}

template <size_t kCount>
HWY_INLINE void fetch_floats(const float* first) {
  LAMINA_UNROLL
  for (size_t i = 0; i < kCount; i += 16) __builtin_prefetch(first + i);
}

/// Fetches the rows of a slab that will be used, a few for each pair of the slab before it.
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
    pace_ =
        divide_rounding_up(static_cast<size_t>(std::popcount(rows_)), pixels.windows.size() / 2);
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
  TilePlace<2, kVectors, WholeVectors> place{{},
                                             group.first_channel,
                                             group.first_channel,
                                             group.output_step,
                                             group.channel_count - kLanes};
  Floats biases[2 * kVectors];
  LAMINA_UNROLL
  for (size_t v = 0; v < 2 * kVectors; ++v)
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
    for (size_t pixel = 0; pixel < count; pixel += 2, totals += 2 * kVectors) {
      fetcher.fetch_some();
      const Floats* const initial = opaque<const Floats*>(index == 0 ? biases : totals);
      Floats sums[2 * kVectors];
      LAMINA_UNROLL
      for (size_t i = 0; i < 2 * kVectors; ++i) sums[i] = initial[i];
      const float* const first = pixels.windows[pixel] + slab.input;
      const float* const second = pixels.windows[pixel + 1] + slab.input;
      // Pieces so far apart defeat the processor's own prefetching.
      if (pixel + 2 < count) {
        fetch_floats<kSlabDepth>(pixels.windows[pixel + 2] + slab.input);
        fetch_floats<kSlabDepth>(pixels.windows[pixel + 3] + slab.input);
      }
      if (is_last && group.destination.residual != nullptr) {
        fetch_floats<kVectors * kLanes>(group.destination.residual + place.first);
        fetch_floats<kVectors * kLanes>(group.destination.residual + place.first +
                                        group.output_step);
      }
      for (uint64_t bits = *marks++; bits != 0; bits &= bits - 1) {
        const auto k = static_cast<size_t>(std::countr_zero(bits));
        const Floats a = hn::Set(kFloats, first[k]);
        const Floats b = hn::Set(kFloats, second[k]);
        LAMINA_UNROLL
        for (size_t v = 0; v < kVectors; ++v) {
          const float* const row = panels[v / kWidth] + k * kRow;
          const Floats weights = in_register(hn::LoadU(kFloats, row + v % kWidth * kLanes));
          sums[v] = multiply_add_in_order(a, weights, sums[v]);
          sums[kVectors + v] = multiply_add_in_order(b, weights, sums[kVectors + v]);
        }
      }
      if (is_last) {
        if (pixels.repeats_last && pixel + 2 == count) place.pixel_step = 0;
        finish_floats(sums, *group.epilogue, group.destination, place);
        place.first += 2 * group.output_step;
      } else {
        LAMINA_UNROLL
        for (size_t i = 0; i < 2 * kVectors; ++i) totals[i] = sums[i];
      }
    }
  }
}

template <size_t kWidth, size_t kPanels = most_skipping_vectors(kManyRegisters) / kWidth>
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
