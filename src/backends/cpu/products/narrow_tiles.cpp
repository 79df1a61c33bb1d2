// Float products of up to a vector and a half of columns. Two steps in depth share each broadcast
// and each vector, which halves the loads, and the lanes that a count such as 8 or 24 leaves idle.
#include <algorithm>
#include <cstring>

#include "cpu/products/panel.h"

#include "cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/products/narrow_tiles.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "cpu/products/epilogue-inl.h"
#include "cpu/products/tile_cursor-inl.h"
#include "cpu/products/tile_functions-inl.h"

#if LAMINA_HAS_TWO_STEPS
HWY_BEFORE_NAMESPACE();
namespace lamina::cpu::HWY_NAMESPACE::products {
namespace {

constexpr size_t kHalfLanes = kLanes / 2;

/// Access to the lower half of a vector.
struct HalfVector {
  static constexpr hn::Half<hn::ScalableTag<float>> kHalf{};

  static HWY_INLINE Floats load(const float* from) {
    return hn::ZeroExtendVector(kFloats, hn::LoadU(kHalf, from));
  }
  static HWY_INLINE void store(Floats vector, float* to) {
    hn::StoreU(hn::LowerHalf(kHalf, vector), kHalf, to);
  }
};

HWY_INLINE Floats broadcast_two(const float* from) {
  double two = 0;
  std::memcpy(&two, from, sizeof two);
  return hn::BitCast(kFloats, hn::Set(hn::ScalableTag<double>(), two));
}

/// `kHalves` vectors of weights each hold two steps of half a vector of columns.
template <size_t kPixels, size_t kHalves>
HWY_INLINE void accumulate_halves(const PanelProduct& product,
                                  const float* const (&pixels)[kPixels], size_t offset,
                                  Floats (&sums)[kHalves][kPixels]) {
  const auto* weights = static_cast<const float*>(product.weights);
  const auto take_step = [&](auto broadcast) LAMINA_INLINE_LAMBDA {
    Floats panel[kHalves];
    LAMINA_UNROLL
    for (size_t h = 0; h < kHalves; ++h)
      panel[h] = in_register(hn::LoadU(kFloats, weights + h * kLanes));
    LAMINA_UNROLL
    for (size_t p = 0; p < kPixels; ++p) {
      const Floats input = broadcast(pixels[p]);
      LAMINA_UNROLL
      for (size_t h = 0; h < kHalves; ++h) sums[h][p] = hn::MulAdd(input, panel[h], sums[h][p]);
    }
    weights += kHalves * kLanes;
  };
  const size_t length = product.windows.run_length;
  for (const size_t* run = product.windows.run_starts.data(); run != product.runs_end; ++run) {
    if (HWY_UNLIKELY(product.windows.weight_starts != nullptr))
      weights = static_cast<const float*>(product.weights) +
                product.weight_start(run) * kHalves * kHalfLanes;
    size_t k = offset + *run;
    for (const size_t end = k + length / 2 * 2; k != end; k += 2)
      take_step([k](const float* pixel) LAMINA_INLINE_LAMBDA { return broadcast_two(pixel + k); });
    // The second weight of such a step is zero.
    if (length % 2 != 0)
      take_step([k](const float* pixel)
                    LAMINA_INLINE_LAMBDA { return hn::Set(kFloats, pixel[k]); });
  }
}

template <size_t kPixels, class Access>
HWY_INLINE void finish_halves(const PanelProduct& product, const Floats (&low)[kPixels],
                              const Floats (&high)[kPixels], size_t output, size_t column,
                              Access access) {
  const size_t channel = product.first_channel + column;
  const auto* const biases = static_cast<const float*>(product.biases);
  const Floats bias = biases == nullptr ? hn::Zero(kFloats) : access.load(biases + channel);
  Floats sums[kPixels];
  LAMINA_UNROLL
  for (size_t p = 0; p < kPixels; ++p) {
    sums[p] = hn::Add(hn::Add(hn::ConcatEven(kFloats, high[p], low[p]), bias),
                      hn::ConcatOdd(kFloats, high[p], low[p]));
  }
  finish_floats(
      sums, *product.epilogue, product.destination,
      TilePlace<kPixels, 1, Access>{access, channel, output + channel, product.output_step});
}

template <size_t kPixels, size_t kHalves>
HWY_NOINLINE void multiply_narrow_tiles(const PanelProduct& product, Cursor& cursor, size_t tiles) {
  while (tiles > 0) {
    const float* pixels[kPixels];
    size_t even = take_tiles(product.windows, cursor, tiles, pixels);
    tiles -= even;
    for (size_t offset = 0; even > 0; --even, offset += kPixels * product.windows.pixel_step) {
      Floats sums[kHalves][kPixels];
      LAMINA_UNROLL
      for (size_t i = 0; i < kHalves * kPixels; ++i)
        sums[i / kPixels][i % kPixels] = hn::Zero(kFloats);
      accumulate_halves(*opaque(&product), pixels, offset, sums);
      const size_t columns = product.channel_count;
      const size_t output = cursor.output;
      cursor.output += kPixels * product.output_step;
      // The last half steps back to end with the columns.
      const auto& last = sums[kHalves - 1];
      if constexpr (kHalves > 1) {
        if (columns >= kLanes) {
          finish_halves(product, sums[0], sums[1], output, 0, WholeVectors{});
          if (kHalves == 2) continue;
        } else {
          finish_halves(product, sums[0], sums[0], output, 0, HalfVector{});
        }
      }
      if (kHalves == 1 && columns < kHalfLanes) {
        finish_halves(product, last, last, output, 0, PartVector{columns});
      } else {
        finish_halves(product, last, last, output, columns - kHalfLanes, HalfVector{});
      }
    }
  }
}

template <size_t kHalves>
void multiply_in_halves(const PanelProduct& product) {
  constexpr size_t kPixels = kHalves == 1 ? 8 : kManyRegisters || kHalves == 2 ? 6 : 4;
  Cursor cursor{product.input, product.column, 0, nullptr};
  multiply_narrow_tiles<kPixels, kHalves>(product, cursor, product.pixels / kPixels);
  multiply_narrow_tiles<1, kHalves>(product, cursor, product.pixels % kPixels);
}

}  // namespace

void multiply_floats_by_two_steps(const PanelProduct& product) {
  if (product.vectors == 1) return multiply_in_halves<1>(product);
  product.vectors == 2 ? multiply_in_halves<2>(product) : multiply_in_halves<3>(product);
}

}  // namespace lamina::cpu::HWY_NAMESPACE::products
HWY_AFTER_NAMESPACE();
#endif
