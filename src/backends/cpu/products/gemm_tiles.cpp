// The register tiles of every matrix product and dense convolution.
#include "cpu/products/panel.h"

#include <algorithm>

#include "cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/products/gemm_tiles.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "cpu/products/panel_tiles-inl.h"

// Either has the kinds of products, and `accumulate_tile`.
#if HWY_ARCH_ARM_A64
#include "cpu/products/neon_products-inl.h"
#else
#include "cpu/products/broadcast_products-inl.h"
#endif

HWY_BEFORE_NAMESPACE();
namespace lamina::cpu::HWY_NAMESPACE::products {
namespace {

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
  // A store of bytes could change anything that has an address, so the loop would read it again.
  PanelProduct steady = product;
  for (; panels > 0; --panels) {
    const TilePlace<1, kVectors, WholeVectors> place{
        {}, steady.first_channel, steady.first_channel, 0, (kVectors - 1) * kLanes};
    typename Products::Sums sums[kVectors];
    load_biases<Products>(steady, place, sums);
    accumulate_tile<Products>(steady, pixel, 0, steady.prefetch, sums);
    if constexpr (Products::kHasTerms) {
      const int32_t* own = window_sum;
      Products::template centre_weights<1>(steady, own, sums);
    }
    finish_tile(sums, product, place);
    steady.weights = static_cast<const std::byte*>(steady.weights) + panel_bytes;
    steady.first_channel += kVectors * kLanes;
    // Finishing a tile reads these from the original.
    product.weights = steady.weights;
    product.first_channel = steady.first_channel;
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
