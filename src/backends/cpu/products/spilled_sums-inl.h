// Finishes sums that a tile has left in memory. Deep products spend little time here, and one copy
// of the epilogue serves all of their tiles. Included once for each target, after <hwy/highway.h>.

#if defined(LAMINA_CPU_SPILLED_SUMS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LAMINA_CPU_SPILLED_SUMS_INL_H
#undef LAMINA_CPU_SPILLED_SUMS_INL_H
#else
#define LAMINA_CPU_SPILLED_SUMS_INL_H
#endif

#include <algorithm>
#include <utility>

#include "cpu/products/epilogue-inl.h"
#include "cpu/products/panel.h"

HWY_BEFORE_NAMESPACE();
namespace lamina::cpu::HWY_NAMESPACE::products {

/// One vector of channels, for some pixels.
struct SpilledSums {
  const Floats* sums;
  size_t step;  ///< Vectors from one pixel to the next.
  size_t pixels;
  size_t vector;  ///< Within the panel.
  size_t output;  ///< Elements from the destination to the first pixel.
};

/// The last vector steps back to end with the panel's channels.
HWY_INLINE size_t first_channel_of(const PanelProduct& product, size_t vector) {
  return product.first_channel +
         std::min(vector * kLanes, std::max(product.channel_count, kLanes) - kLanes);
}

/// Finishes kPixels at a time, and leaves the rest in `spilled`.
template <size_t kPixels, class Access>
HWY_INLINE void finish_spilled_tiles(SpilledSums& spilled, const PanelProduct& product,
                                     const Dequantization& affine, Access access) {
  const size_t channel = first_channel_of(product, spilled.vector);
  Floats factor = hn::Set(kFloats, affine.factor);
  if (affine.scales != nullptr) factor = hn::Mul(factor, access.load(affine.scales + channel));
  const Floats bias =
      affine.biases != nullptr ? access.load(affine.biases + channel) : hn::Zero(kFloats);
  for (; spilled.pixels >= kPixels; spilled.pixels -= kPixels) {
    Floats values[kPixels];
    LAMINA_UNROLL
    for (Floats& value : values)
      value = hn::MulAdd(*std::exchange(spilled.sums, spilled.sums + spilled.step), factor, bias);
    finish_floats(values, *product.epilogue, product.destination,
                  TilePlace<kPixels, 1, Access>{access, channel, spilled.output + channel,
                                                product.output_step});
    spilled.output += kPixels * product.output_step;
  }
}

inline HWY_NOINLINE void finish_spilled(SpilledSums spilled, const PanelProduct& product,
                                        const Dequantization& affine) {
  if (product.channel_count < kLanes)
    return finish_spilled_tiles<1>(spilled, product, affine, PartVector{product.channel_count});
  if (spilled.pixels >= 6) finish_spilled_tiles<6>(spilled, product, affine, WholeVectors{});
  if (spilled.pixels > 0) finish_spilled_tiles<1>(spilled, product, affine, WholeVectors{});
}

}  // namespace lamina::cpu::HWY_NAMESPACE::products
HWY_AFTER_NAMESPACE();

#endif
