// Products of inputs that are quantised by block with 4-bit or 8-bit codes. A block's sum is exact,
// and joins the total as a float.

#include <algorithm>

#include "cpu/products/panel.h"

#include "cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/products/block_tiles.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

// Either has `BlockTile`, and its kinds of sums.
#if HWY_ARCH_ARM_A64
#include "cpu/products/neon_block_tile-inl.h"
#else
#include "cpu/products/broadcast_block_tile-inl.h"
#endif

HWY_BEFORE_NAMESPACE();
namespace lamina::cpu::HWY_NAMESPACE::products {
namespace {

template <class Sums, size_t kBits>
void multiply_blocks(const PanelProduct& product) {
  [&]<size_t... kIndex>(std::index_sequence<kIndex...>) HWY_ATTR {
    static constexpr void (*kTiles[])(PairTile) = {BlockTile<Sums, kBits, kIndex + 1>::multiply...};
    multiply_by_pairs(product,
                      divide_rounding_up(product.codes->depth, kInputBlock) * sizeof(InputBlock),
                      kTiles);
  }(std::make_index_sequence<kBlockTileRows>());
}

#if HWY_ARCH_ARM_A64
template <class Sums, size_t kBits>
void multiply_row_of_blocks(PanelProduct& product, size_t panels, size_t panel_bytes) {
  const auto* weights = static_cast<const std::byte*>(product.weights);
  for (; panels > 0; --panels, weights += panel_bytes, product.first_channel += 2 * kLanes) {
    Floats totals[2];
    BlockTile<Sums, kBits, 1>::multiply({*product.codes,
                                         {weights, weights + panel_bytes / 2},
                                         static_cast<const std::byte*>(product.input),
                                         0,
                                         totals,
                                         nullptr,
                                         0});
    finish_pair<1>(totals, product, 0, 0);
  }
  product.weights = weights;
}
#endif

}  // namespace

void multiply_blocks4_by_pairs(const PanelProduct& product) {
  multiply_blocks<PairSums, 4>(product);
}
void multiply_blocks8_by_pairs(const PanelProduct& product) {
  multiply_blocks<PairSums, 8>(product);
}

#if LAMINA_HAS_BYTE_DOTS
void multiply_blocks4_by_dots(const PanelProduct& product) {
  multiply_blocks<FourSums, 4>(product);
}
void multiply_blocks8_by_dots(const PanelProduct& product) {
  multiply_blocks<FourSums, 8>(product);
}
#endif

#if HWY_ARCH_ARM_A64
void multiply_blocks4_by_matrices(const PanelProduct& product) {
  multiply_blocks<SquareSums, 4>(product);
}
void multiply_blocks8_by_matrices(const PanelProduct& product) {
  multiply_blocks<SquareSums, 8>(product);
}

void multiply_row_of_blocks4(PanelProduct& product, size_t panels, size_t panel_bytes) {
  multiply_row_of_blocks<FourSums, 4>(product, panels, panel_bytes);
}
void multiply_row_of_blocks8(PanelProduct& product, size_t panels, size_t panel_bytes) {
  multiply_row_of_blocks<FourSums, 8>(product, panels, panel_bytes);
}
#endif

}  // namespace lamina::cpu::HWY_NAMESPACE::products
HWY_AFTER_NAMESPACE();
