// Covers a panel's pixels with register tiles, for any kind of products that has an
// `accumulate_tile`. Included once for each target, after <hwy/highway.h>.
#if defined(LAMINA_CPU_PANEL_TILES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LAMINA_CPU_PANEL_TILES_INL_H
#undef LAMINA_CPU_PANEL_TILES_INL_H
#else
#define LAMINA_CPU_PANEL_TILES_INL_H
#endif

#include "cpu/products/byte_dots-inl.h"
#include "cpu/products/spilled_sums-inl.h"
#include "cpu/products/tile_cursor-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lamina::cpu::HWY_NAMESPACE::products {
namespace {

/// Adds a tile's products to `sums`. Its windows start `offset` elements after `pixels`.
template <class Products, size_t kPixels, size_t kSize>
HWY_INLINE void accumulate_tile(const PanelProduct& product,
                                const typename Products::Input* const (&pixels)[kPixels],
                                size_t offset, const std::byte*& prefetch,
                                typename Products::Sums (&sums)[kSize]);

template <class Products>
constexpr bool kPairsBytes = requires { Products::kPairsBytes; };

/// The most pixels in a tile. Two multipliers with a latency of four need at least eight sums. Of
/// 32 registers, 6 x 4 hold sums. Of 16, twelve can (6 x 2 or 4 x 3), but three vectors of integer
/// weights and a product in flight leave room for only 3 x 3.
template <class Products>
constexpr size_t tile_pixels(size_t vectors) {
  if (Products::kSingleRow) return 1;
  if (vectors == 1 && !kNeon) return 8;
  if (kPairsBytes<Products>) return 4;
  if (kManyRegisters || vectors < 3) return 6;
  return Products::kDepthStep == 2 ? 3 : 4;
}

/// What each pixel's sums start from.
template <class Products, class Place>
HWY_INLINE void load_biases(const PanelProduct& product, const Place& place,
                            typename Products::Sums (&biases)[Place::kWidth]) {
  const auto* values = static_cast<const typename Products::Bias*>(product.biases);
  LAMINA_UNROLL
  for (size_t v = 0; v < Place::kWidth; ++v) {
    biases[v] = values == nullptr ? hn::Zero(hn::DFromV<typename Products::Sums>())
                                  : place.per_channel(values, v);
  }
  if constexpr (Products::kHasTerms) {
    LAMINA_UNROLL
    for (size_t v = 0; v < Place::kWidth; ++v) {
      const ColumnTerms<kLanes>& terms = column_terms(product, v);
      biases[v] = hn::Sub(biases[v], hn::Mul(hn::LoadU(kInts, terms.centred_sums),
                                             hn::Set(kInts, product.input_zero_point)));
      if constexpr (kPairsBytes<Products>)
        biases[v] = hn::Sub(biases[v], hn::LoadU(kInts, terms.excess));
    }
  }
}

/// In a shallow product, the instructions around the inner loop decide the speed, so all that does
/// not change from tile to tile is worked out before.
template <class Products, size_t kPixels, size_t kVectors, class Access>
HWY_NOINLINE void multiply_tiles(const PanelProduct& product, Access access, Cursor& cursor,
                                 size_t tiles) {
  using Sums = typename Products::Sums;
  using Place = TilePlace<kPixels, kVectors, Access>;
  Place place{access, product.first_channel, cursor.output + product.first_channel,
              product.output_step, product.channel_count - kLanes};
  Sums biases[kVectors];
  load_biases<Products>(product, place, biases);
  cursor.output += tiles * kPixels * product.output_step;
  const std::byte* prefetch = cursor.prefetch;
  while (tiles > 0) {
    const typename Products::Input* pixels[kPixels];
    size_t even = take_tiles(product.windows, cursor, tiles, pixels);
    tiles -= even;
    for (size_t offset = 0; even > 0; --even, offset += kPixels * product.windows.pixel_step) {
      Sums sums[Place::kSize];
      // Read from memory each time, or the biases would claim registers that the sums need.
      const Sums* initial = opaque(&biases[0]);
      LAMINA_UNROLL
      for (size_t i = 0; i < Place::kSize; ++i) sums[i] = initial[i % kVectors];
      accumulate_tile<Products>(*opaque(&product), pixels, offset, prefetch, sums);
      if constexpr (Products::kHasTerms) {
        Products::template centre_weights<kPixels>(product, cursor.window_sums, sums);
      }
      finish_tile(sums, product, place);
      place.first += kPixels * place.pixel_step;
    }
  }
  cursor.prefetch = prefetch;
}

/// One tile of at most kMost pixels.
template <class Products, size_t kMost, size_t kVectors>
HWY_INLINE void multiply_rest(const PanelProduct& product, Cursor& cursor, size_t pixels) {
  if (pixels == kMost) {
    multiply_tiles<Products, kMost, kVectors>(product, WholeVectors{}, cursor, 1);
  } else if constexpr (kMost > 1) {
    multiply_rest<Products, kMost - 1, kVectors>(product, cursor, pixels);
  }
}

template <class Products, size_t kVectors>
void multiply_wide(const PanelProduct& product, Cursor& cursor) {
  constexpr size_t kPixels = tile_pixels<Products>(kVectors);
  size_t tiles = product.pixels / kPixels;
  size_t rest = product.pixels % kPixels;
  // A last tile that is too small to fill the pipelines takes pixels from the one before it.
  const bool share = tiles > 0 && rest > 0 && rest <= kPixels / 2;
  if (share) {
    --tiles;
    rest += kPixels;
  }
  if (tiles > 0)
    multiply_tiles<Products, kPixels, kVectors>(product, WholeVectors{}, cursor, tiles);
  if constexpr (kPixels > 1) {
    const size_t first = share ? rest / 2 : 0;
    for (const size_t pixels : {first, rest - first}) {
      multiply_rest<Products, kPixels - 1, kVectors>(product, cursor, pixels);
    }
  }
}

template <class Products, size_t kMostVectors>
HWY_INLINE void multiply_up_to(const PanelProduct& product, Cursor& cursor) {
  if (product.vectors == kMostVectors) {
    multiply_wide<Products, kMostVectors>(product, cursor);
  } else if constexpr (kMostVectors > 1) {
    multiply_up_to<Products, kMostVectors - 1>(product, cursor);
  }
}

}  // namespace
}  // namespace lamina::cpu::HWY_NAMESPACE::products
HWY_AFTER_NAMESPACE();

#endif
