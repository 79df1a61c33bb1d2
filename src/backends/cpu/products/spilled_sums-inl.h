// Finishes a product's sums. Deep products leave theirs in memory, so that one copy of the epilogue
// serves all of their tiles. Included once for each target, after <hwy/highway.h>.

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

/// A `Dequantization` for one vector of channels.
struct Affine {
  Floats factor;
  Floats bias;

  template <class Access>
  HWY_INLINE Affine(const Dequantization& affine, Access access, size_t channel)
      : factor(hn::Set(kFloats, affine.factor)),
        bias(affine.biases != nullptr ? access.load(affine.biases + channel) : hn::Zero(kFloats)) {
    if (affine.scales != nullptr) factor = hn::Mul(factor, access.load(affine.scales + channel));
  }
};

/// Finishes kPixels at a time, and leaves the rest in `spilled`.
template <size_t kPixels, class Access>
HWY_INLINE void finish_spilled_tiles(SpilledSums& spilled, const PanelProduct& product,
                                     const Dequantization& affine, Access access) {
  const size_t channel = first_channel_of(product, spilled.vector);
  const auto [factor, bias] = Affine(affine, access, channel);
  for (; spilled.pixels >= kPixels; spilled.pixels -= kPixels) {
    Floats values[kPixels];
    const float* const own = affine.pixel_factors == nullptr
                                 ? nullptr
                                 : affine.pixel_factors + spilled.output / product.output_step;
    LAMINA_UNROLL
    for (size_t p = 0; p < kPixels; ++p, spilled.sums += spilled.step) {
      values[p] = hn::MulAdd(
          *spilled.sums, own == nullptr ? factor : hn::Mul(factor, hn::Set(kFloats, own[p])), bias);
    }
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

template <class Place>
HWY_INLINE void finish_tile(Floats (&sums)[Place::kSize], const PanelProduct& product,
                            const Place& place) {
  finish_floats(sums, *product.epilogue, product.destination, place);
}

/// Scales sums to floats. Only a plain clamp is worth a copy in every tile.
template <class Place>
HWY_INLINE void dequantize(Floats (&sums)[Place::kSize], const PanelProduct& product,
                           const Place& place) {
  const Epilogue& epilogue = *product.epilogue;
  const Dequantization& affine = product.dequantization;
  if (epilogue.scales == nullptr && epilogue.curve == Curve::None &&
      product.destination.residual == nullptr && affine.pixel_factors == nullptr) {
    LAMINA_UNROLL
    for (size_t v = 0; v < Place::kWidth; ++v) {
      const Affine scaled(affine, place.access, place.channel + place.lanes_before(v));
      LAMINA_UNROLL
      for (size_t i = v; i < Place::kSize; i += Place::kWidth)
        sums[i] = hn::MulAdd(sums[i], scaled.factor, scaled.bias);
    }
    const Clamp clamp(epilogue.bounds);
    return store_tile<float>(product.destination.data, place,
                             [&](size_t i) LAMINA_INLINE_LAMBDA { return clamp(sums[i]); });
  }
  // A copy, so that the other results stay in registers.
  Floats spilled[Place::kSize];
  LAMINA_UNROLL
  for (size_t i = 0; i < Place::kSize; ++i) spilled[i] = sums[i];
  for (size_t v = 0; v < Place::kWidth; ++v) {
    finish_spilled(
        {spilled + v, Place::kWidth, Place::kSize / Place::kWidth, v, place.first - place.channel},
        product, affine);
  }
}

template <class Place>
HWY_INLINE void finish_tile(Ints (&sums)[Place::kSize], const PanelProduct& product,
                            const Place& place) {
  if (product.epilogue->format == Format::Int32) {
    store_tile<int32_t>(product.destination.data, place,
                        [&](size_t i) LAMINA_INLINE_LAMBDA { return sums[i]; });
    return;
  }
  Floats floats[Place::kSize];
  LAMINA_UNROLL
  for (size_t i = 0; i < Place::kSize; ++i) floats[i] = hn::ConvertTo(kFloats, sums[i]);
  if (product.epilogue->format == Format::Float) return dequantize(floats, product, place);
  requantize(floats, *product.epilogue, product.destination, place);
}

}  // namespace lamina::cpu::HWY_NAMESPACE::products
HWY_AFTER_NAMESPACE();

#endif
