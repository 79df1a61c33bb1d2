// How tiles walk a panel of compressed weights: two vectors of columns at a time, with totals in
// memory. Included once for each target, after <hwy/highway.h>.

#if defined(LAMINA_CPU_VECTOR_PAIRS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LAMINA_CPU_VECTOR_PAIRS_INL_H
#undef LAMINA_CPU_VECTOR_PAIRS_INL_H
#else
#define LAMINA_CPU_VECTOR_PAIRS_INL_H
#endif

#include "cpu/products/spilled_sums-inl.h"
#include "cpu/products/tile_functions-inl.h"
#include "cpu/simd/halves-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lamina::cpu::HWY_NAMESPACE::products {

template <bool kIsBFloat>
HWY_INLINE Floats load_halves(const uint16_t* values) {
  const auto bits = hn::LoadU(hn::Rebind<uint16_t, decltype(kFloats)>(), values);
#if HWY_ARCH_ARM_A64
  if (kIsBFloat) return Floats(vreinterpretq_f32_u32(vshll_n_u16(bits.raw, 16)));
#endif
  return kIsBFloat ? hn::BitCast(kFloats, hn::ShiftLeft<16>(hn::PromoteTo(kInts, bits)))
                   : widen_halves(bits);
}

HWY_INLINE Floats block_scales(const CodeLayout& layout, const std::byte* vector, size_t block) {
  if (layout.blocks.scale_type == ScaleType::Float)
    return hn::LoadU(kFloats, reinterpret_cast<const float*>(vector) + block * kLanes);
  const uint16_t* const halves = reinterpret_cast<const uint16_t*>(vector) + block * kLanes;
  return layout.blocks.scale_type == ScaleType::BFloat ? load_halves<true>(halves)
                                                       : load_halves<false>(halves);
}

/// One tile's work.
struct PairTile {
  const CodeLayout& layout;
  /// Where each vector starts. An odd one out is taken twice.
  const std::byte* vectors[2];
  const std::byte* input;
  size_t row_bytes;
  /// Two vectors for each row, which start at zero.
  Floats* totals;
  /// What to fetch meanwhile, and how many bytes of it for each `kInputBlock` of depth.
  const std::byte* prefetch;
  size_t prefetch_bytes;

  HWY_INLINE void fetch_ahead() {
    for (const std::byte* end = prefetch + prefetch_bytes; prefetch < end; prefetch += 64)
      __builtin_prefetch(prefetch, 0, 3);
  }
};

HWY_INLINE Ints block_zero_points(const CodeLayout& layout, const std::byte* vector, size_t block) {
  if (!layout.blocks.has_zero_points) return hn::Set(kInts, layout.blocks.zero_point);
  const auto* zeros = reinterpret_cast<const uint8_t*>(vector + layout.zeros_offset);
  return hn::PromoteTo(kInts,
                       hn::LoadU(hn::Rebind<uint8_t, decltype(kInts)>(), zeros + block * kLanes));
}

/// For two whole vectors of columns, from `vector` on.
template <size_t kRows>
HWY_INLINE void finish_pair(const Floats* totals, const PanelProduct& product, size_t vector,
                            size_t row) {
  const size_t channel = product.first_channel + vector * kLanes;
  const TilePlace<kRows, 2, WholeVectors> place{
      {}, channel, row * product.output_step + channel, product.output_step, kLanes};
  const auto* const biases = static_cast<const float*>(product.biases);
  Floats sums[2 * kRows];
  LAMINA_UNROLL
  for (size_t v = 0; v < 2; ++v) {
    const Floats bias = biases == nullptr ? hn::Zero(kFloats) : place.per_channel(biases, v);
    LAMINA_UNROLL
    for (size_t i = v; i < 2 * kRows; i += 2) sums[i] = hn::Add(totals[i], bias);
  }
  finish_tile(sums, product, place);
}

/// `tiles[n]` does `n + 1` rows, which lie `row_bytes` apart.
template <size_t kMostRows>
void multiply_by_pairs(const PanelProduct& product, size_t row_bytes,
                       void (*const (&tiles)[kMostRows])(PairTile)) {
  constexpr size_t kWideRow = 4096;
  const CodeLayout& layout = *product.codes;
  const size_t count = divide_rounding_up(product.pixels, kMostRows);
  // The first tiles fetch the next pair. After the last, that is most often the next layer's first.
  const size_t fetching = std::min<size_t>(count, 4);
  const size_t blocks = std::max<size_t>(divide_rounding_up(layout.depth, kInputBlock), 1);
  const size_t pace = round_up(divide_rounding_up(2 * layout.vector_bytes, fetching * blocks), 64);
  const Dequantization biases{.biases = static_cast<const float*>(product.biases)};
  for (size_t first = 0; first < product.vectors; first += 2) {
    const size_t width = std::min<size_t>(product.vectors - first, 2);
    const std::byte* const weights =
        static_cast<const std::byte*>(product.weights) + first * layout.vector_bytes;
    for (size_t tile = 0, row = 0; tile < count; ++tile) {
      // The last two tiles share their rows evenly.
      const size_t left = product.pixels - row;
      const size_t rows = tile + 2 == count ? (left + 1) / 2 : std::min(left, kMostRows);
      // The rows of a wide result lie pages apart, where the processor's own prefetcher loses them.
      for (size_t r = row; product.output_step >= kWideRow && r < row + rows; ++r) {
        const float* const results = static_cast<float*>(product.destination.data) +
                                     r * product.output_step + product.first_channel +
                                     first * kLanes;
        __builtin_prefetch(results, 1, 2);
        __builtin_prefetch(results + kLanes, 1, 2);
      }
      Floats totals[2 * kMostRows];
      LAMINA_UNROLL
      for (Floats& total : totals) total = hn::Zero(kFloats);
      tiles[rows - 1]({layout,
                       {weights, weights + (width - 1) * layout.vector_bytes},
                       static_cast<const std::byte*>(product.input) + row * row_bytes,
                       row_bytes,
                       totals,
                       weights + width * layout.vector_bytes + tile * pace * blocks,
                       tile < fetching ? pace : 0});
      if (rows == kMostRows && (first + 2) * kLanes <= product.channel_count) {
        finish_pair<kMostRows>(totals, product, first, row);
      } else {
        for (size_t v = 0; v < width; ++v)
          finish_spilled({totals + v, 2, rows, first + v, row * product.output_step}, product,
                         biases);
      }
      row += rows;
    }
  }
}

}  // namespace lamina::cpu::HWY_NAMESPACE::products
HWY_AFTER_NAMESPACE();

#endif
