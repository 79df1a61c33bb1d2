// The register tiles of every matrix product and dense convolution.
#include "cpu/products/panel.h"

#include <algorithm>

#include "cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/products/gemm_tiles.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "cpu/products/spilled_sums-inl.h"
#include "cpu/products/tile_cursor-inl.h"
#include "cpu/products/tile_functions-inl.h"

// Either has the kinds of products, and `accumulate_tile`.
#if HWY_ARCH_ARM_A64
#include "cpu/products/neon_products-inl.h"
#else
#include "cpu/products/broadcast_products-inl.h"
#endif

HWY_BEFORE_NAMESPACE();
namespace lamina::cpu::HWY_NAMESPACE::products {
namespace {

/// The most pixels in a tile. Two multipliers with a latency of four need at least eight sums. Of
/// 32 registers, 6 x 4 hold sums. Of 16, twelve can (6 x 2 or 4 x 3), but three vectors of integer
/// weights and a product in flight leave room for only 3 x 3.
template <class Products>
constexpr size_t tile_pixels(size_t vectors) {
  if (Products::kSingleRow) return 1;
  if (vectors == 1 && !kNeon) return 8;
#if HWY_ARCH_ARM_A64
  if (std::is_same_v<Products, PairedByteProducts>) return 4;
#endif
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
#if HWY_ARCH_ARM_A64
      if constexpr (std::is_same_v<Products, PairedByteProducts>)
        biases[v] = hn::Sub(biases[v], hn::LoadU(kInts, terms.excess));
#endif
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

template <class Products>
void multiply_narrow(const PanelProduct& product, Cursor& cursor) {
  constexpr size_t kPixels = tile_pixels<Products>(1);
  const PartVector access{product.channel_count};
  multiply_tiles<Products, kPixels, 1>(product, access, cursor, product.pixels / kPixels);
  multiply_tiles<Products, 1, 1>(product, access, cursor, product.pixels % kPixels);
}

/// Null if this panel's weights are centred already, as those of most int8 models are.
template <class Products>
const int32_t* window_sums(const PanelProduct& product) {
  if (product.window_sums == nullptr) return nullptr;
  Ints any = hn::Zero(kInts);
  for (size_t vector = 0; vector < product.vectors; ++vector) {
    any = hn::Or(any, hn::LoadU(kInts, column_terms(product, vector).zero_points));
  }
  if (hn::AllTrue(kInts, hn::Eq(any, hn::Zero(kInts)))) return nullptr;
  if (!std::exchange(product.window_sums->known, true)) Products::sum_windows(product);
  return product.window_sums->values;
}

/// A single pixel spends more on starting a panel than on multiplying it, unless it goes straight
/// on from one to the next.
template <class Products>
HWY_INLINE void multiply_row(PanelProduct& product, size_t panels, size_t panel_bytes) {
  constexpr size_t kVectors = kManyRegisters ? 4 : 2;
  const int32_t* const window_sum =
      product.window_sums == nullptr ? nullptr : product.window_sums->values;
  if constexpr (Products::kHasTerms) {
    if (window_sum != nullptr) Products::sum_windows(product);
  }
  const typename Products::Input* const pixel[] = {
      static_cast<const typename Products::Input*>(product.input)};
  for (; panels > 0; --panels) {
    const TilePlace<1, kVectors, WholeVectors> place{
        {}, product.first_channel, product.first_channel, 0, (kVectors - 1) * kLanes};
    typename Products::Sums sums[kVectors];
    load_biases<Products>(product, place, sums);
    accumulate_tile<Products>(product, pixel, 0, product.prefetch, sums);
    if constexpr (Products::kHasTerms) {
      const int32_t* own = window_sum;
      Products::template centre_weights<1>(product, own, sums);
    }
    finish_tile(sums, product, place);
    product.weights = static_cast<const std::byte*>(product.weights) + panel_bytes;
    product.first_channel += kVectors * kLanes;
  }
}

template <class Products>
HWY_INLINE void multiply_panel(const PanelProduct& product) {
  Cursor cursor{product.input, product.column, 0, product.prefetch};
  if constexpr (Products::kHasTerms) cursor.window_sums = window_sums<Products>(product);
  if (product.channel_count < kLanes) {
    multiply_narrow<Products>(product, cursor);
  } else {
    constexpr size_t kWidest = Products::kSingleRow ? kSingleRowVectors : kManyRegisters ? 4 : 3;
    multiply_up_to<Products, kWidest>(product, cursor);
  }
}

}  // namespace

void multiply_floats(const PanelProduct& product) { multiply_panel<FloatProducts>(product); }

void multiply_row_of_floats(PanelProduct& product, size_t panels, size_t panel_bytes) {
  multiply_row<FloatProducts>(product, panels, panel_bytes);
}

void multiply_int16(const PanelProduct& product) {
  multiply_panel<IntegerProducts<int16_t>>(product);
}

void multiply_one_int16_row(const PanelProduct& product) {
  multiply_panel<IntegerProducts<int8_t>>(product);
}

#if LAMINA_HAS_BYTE_DOTS
void multiply_bytes_by_dots(const PanelProduct& product) { multiply_panel<DotProducts>(product); }

void multiply_row_by_dots(PanelProduct& product, size_t panels, size_t panel_bytes) {
  multiply_row<DotProducts>(product, panels, panel_bytes);
}
#endif

#if HWY_ARCH_ARM_A64
void multiply_bytes_by_matrices(const PanelProduct& product) {
  multiply_panel<MatrixProducts>(product);
}

void multiply_row_by_matrices(PanelProduct& product, size_t panels, size_t panel_bytes) {
  multiply_row<MatrixProducts>(product, panels, panel_bytes);
}

void multiply_bytes_by_pairs(const PanelProduct& product) {
  multiply_panel<PairedByteProducts>(product);
}

void multiply_row_by_pairs(PanelProduct& product, size_t panels, size_t panel_bytes) {
  multiply_row<PairedByteProducts>(product, panels, panel_bytes);
}
#else
void multiply_int16_by_bytes(const PanelProduct& product) {
  multiply_panel<WithTerms<IntegerProducts<int8_t>>>(product);
}
#endif

#if HWY_TARGET == HWY_AVX3
void multiply_int16_at_once(const PanelProduct& product) {
  multiply_panel<VnniProducts<int16_t>>(product);
}

void multiply_one_int16_row_at_once(const PanelProduct& product) {
  multiply_panel<VnniProducts<int8_t>>(product);
}
#endif

}  // namespace lamina::cpu::HWY_NAMESPACE::products
HWY_AFTER_NAMESPACE();
