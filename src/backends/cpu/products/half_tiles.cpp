// Float products in half precision, for Armv8.2. docs/numerics.md says what is rounded.
//
// A panel begins with a power of two for each column, by which its weights were divided so that the
// largest is about 1. Then comes a half for each step in depth and column.
#include <algorithm>
#include <cmath>

#include "cpu/products/packing.h"

#include "cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/products/half_tiles.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#if HWY_ARCH_ARM_A64
#include "cpu/products/panel_tiles-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lamina::cpu::HWY_NAMESPACE::products {
namespace {

size_t padded_depth(const Windows& windows) {
  return round_up(windows.run_starts.size() * windows.run_length, kHalfStep);
}

HWY_INLINE void halve(const float* from, float16_t* to, size_t count) {
  if (HWY_UNLIKELY(count < kHalfStep)) return void(std::copy_n(from, count, to));
  const auto eight = [](const float* floats) LAMINA_INLINE_LAMBDA {
    return vcvt_high_f16_f32(vcvt_f16_f32(vld1q_f32(floats)), vld1q_f32(floats + kLanes));
  };
  vst1q_f16(to + count - kHalfStep, eight(from + count - kHalfStep));
  for (const float* const end = from + count / 16 * 16; from != end; from += 16, to += 16)
    vst1q_f16_x2(to, {eight(from), eight(from + kHalfStep)});
  if (count % 16 > kHalfStep) vst1q_f16(to, eight(from));
}

HWY_INLINE Floats to_floats(float16x8_t halves, size_t vector) {
  return Floats(vector % 2 == 0 ? vcvt_f32_f16(vget_low_f16(halves)) : vcvt_high_f32_f16(halves));
}

/// Calls `use(window)` for each of a block's pixels.
template <class Use>
HWY_INLINE void for_each_window(const PanelProduct& product, const Use& use) {
  const Windows windows = product.windows;
  const float* line =
      static_cast<const float*>(product.input) - product.column * windows.pixel_step;
  for (size_t left = product.pixels, column = product.column; left > 0; --left) {
    use(line + column * windows.pixel_step);
    if (++column == windows.line_pixels) column = 0, line += windows.line_step;
  }
}

struct HalfProducts {
  using Input = float16_t;
  using Bias = float;
  using Sums = Floats;
  static constexpr size_t kDepthStep = kHalfStep;
  static constexpr bool kSingleRow = false;
  static constexpr bool kHasTerms = false;
};

template <size_t kPixels, size_t kVectors>
class HalfTile {
 public:
  using Pixels = const float16_t* const[kPixels];

  /// Starts again, and sums from `k` to `end`.
  HWY_INLINE void sum(Pixels& pixels, size_t k, size_t end, const float16_t*& weights) {
    LAMINA_UNROLL
    for (size_t i = 0; i < kPixels * kPairs; ++i) sums_[i] = zero();
    do {
      float16x8_t inputs[kPixels];
      LAMINA_UNROLL
      for (size_t p = 0; p < kPixels; ++p) inputs[p] = vld1q_f16(pixels[p] + k);
      multiply<0>(inputs, weights);
      weights += kHalfStep * kVectors * kLanes;
    } while ((k += kHalfStep) != end);
  }

  /// Sum `i` of the tile, as `TilePlace` counts them.
  HWY_INLINE Floats operator[](size_t i) const {
    return to_floats(sums_[i / kVectors * kPairs + i % kVectors / 2], i % kVectors);
  }

  /// Zero times an infinity or a NaN is NaN.
  HWY_INLINE bool is_finite() const {
    const float16x8_t zeros = zero();
    float16x8_t spoilt = zero();
    LAMINA_UNROLL
    for (size_t i = 0; i < kPixels * kPairs; ++i) spoilt = multiply_add<0>(sums_[i], zeros, spoilt);
    return vmaxvq_u16(vreinterpretq_u16_f16(spoilt)) == 0;
  }

 private:
  static constexpr size_t kPairs = (kVectors + 1) / 2;

  static HWY_INLINE float16x8_t zero() { return vreinterpretq_f16_u16(vdupq_n_u16(0)); }

  /// Only the first sixteen registers can give a lane, which "x" asks for.
  template <size_t kLane>
  static HWY_INLINE float16x8_t multiply_add(float16x8_t a, float16x8_t lanes, float16x8_t sums) {
    asm volatile(LAMINA_NEWER_NEON "fmla %0.8h, %1.8h, %2.h[%c3]"
                 : "+w"(sums)
                 : "w"(a), "x"(lanes), "i"(kLane));
    return sums;
  }

  /// Recurses, since an instruction needs its lane as a constant.
  template <size_t kStep>
  HWY_INLINE void multiply(const float16x8_t (&inputs)[kPixels], const float16_t* weights) {
    float16x8_t columns[kPairs];
    LAMINA_UNROLL
    for (size_t pair = 0; pair < kPairs; ++pair) {
      const float16_t* const from = weights + (kStep * kVectors + 2 * pair) * kLanes;
      columns[pair] =
          2 * pair + 1 < kVectors ? vld1q_f16(from) : vcombine_f16(vld1_f16(from), vcreate_f16(0));
    }
    LAMINA_UNROLL
    for (size_t i = 0; i < kPixels * kPairs; ++i) {
      float16x8_t& sum = sums_[i % kPixels * kPairs + i / kPixels];
      sum = multiply_add<kStep>(columns[i / kPixels], inputs[i % kPixels], sum);
    }
    if constexpr (kStep + 1 < kHalfStep) multiply<kStep + 1>(inputs, weights);
  }

  float16x8_t sums_[kPixels * kPairs];
};

/// What a tile is given has room to say that it failed.
struct HalfPanel : PanelProduct {
  bool* overflowed;
};

template <class Products, size_t kPixels, size_t kSize>
HWY_INLINE void accumulate_tile(const PanelProduct& product,
                                const typename Products::Input* const (&pixels)[kPixels],
                                size_t offset, const std::byte*& /*prefetch*/,
                                typename Products::Sums (&sums)[kSize]) {
  constexpr size_t kVectors = kSize / kPixels;
  const auto* const scales = static_cast<const float*>(product.weights);
  const auto* weights = reinterpret_cast<const float16_t*>(scales + kVectors * kLanes);
  const size_t end = offset + product.windows.run_length;
  HalfTile<kPixels, kVectors> tile;
  const auto sum = [&](size_t k) LAMINA_INLINE_LAMBDA {
    tile.sum(pixels, k, std::min(k + kMostHalfTerms, end), weights);
    if (HWY_UNLIKELY(!tile.is_finite())) *static_cast<const HalfPanel&>(product).overflowed = true;
  };
  Floats earlier[kSize];
  // There are not enough registers for these.
  Floats* const totals = opaque(&earlier[0]);
  size_t k = offset;
  for (;; k += kMostHalfTerms) {
    sum(k);
    if (k + kMostHalfTerms >= end) break;
    if (k == offset) {
      LAMINA_UNROLL
      for (size_t i = 0; i < kSize; ++i) totals[i] = tile[i];
    } else {
      LAMINA_UNROLL
      for (size_t i = 0; i < kSize; ++i) totals[i] = hn::Add(totals[i], tile[i]);
    }
  }
  const auto finish = [&](auto total) LAMINA_INLINE_LAMBDA {
    LAMINA_UNROLL
    for (size_t i = 0; i < kSize; ++i)
      sums[i] = hn::MulAdd(total(i), hn::LoadU(kFloats, scales + i % kVectors * kLanes), sums[i]);
  };
  if (k == offset) return finish([&](size_t i) LAMINA_INLINE_LAMBDA { return tile[i]; });
  finish([&](size_t i) LAMINA_INLINE_LAMBDA { return hn::Add(totals[i], tile[i]); });
}

/// For data or sums that half precision cannot hold, and for columns that do not fill a vector.
void multiply_in_floats(const PanelProduct& product) {
  const auto* const scales = static_cast<const float*>(product.weights);
  const size_t columns = product.vectors * kLanes;
  const Dequantization biases{.biases = static_cast<const float*>(product.biases)};
  size_t output = 0;
  for_each_window(product, [&](const float* window) {
    for (size_t v = 0; v < product.vectors; ++v) {
      const auto* weights = reinterpret_cast<const float16_t*>(scales + columns) + v * kLanes;
      const Floats scale = hn::LoadU(kFloats, scales + v * kLanes);
      Floats sum = hn::Zero(kFloats);
      for (const size_t start : product.windows.run_starts) {
        for (size_t k = 0; k < product.windows.run_length; ++k, weights += columns) {
          sum = hn::MulAdd(hn::Mul(Floats(vcvt_f32_f16(vld1_f16(weights))), scale),
                           hn::Set(kFloats, window[start + k]), sum);
        }
      }
      finish_spilled({&sum, 1, 1, v, output}, product, biases);
    }
    output += product.output_step;
  });
}

}  // namespace

void pack_scaled_halves(const PanelPacking& panel) {
  const WeightSource& source = panel.source;
  const size_t columns = panel.vectors.size() * kLanes;
  const size_t depth = source.run_starts.size() * panel.run_length;
  auto* const scales = reinterpret_cast<float*>(panel.to);
  auto* const halves = reinterpret_cast<float16_t*>(scales + columns);
  std::fill(halves + depth * columns, halves + round_up(depth, kHalfStep) * columns, 0);
  const auto pack = [&](const auto* weights) {
    for (size_t lane = 0; lane < columns; ++lane) {
      const size_t column =
          std::min(panel.columns_of(lane / kLanes).begin + lane % kLanes, panel.columns - 1);
      const auto for_each_weight = [&](auto use) {
        for (const size_t start : source.run_starts) {
          for (size_t k = 0; k < panel.run_length; ++k)
            use(static_cast<float>(
                weights[start + column * source.column_step + k * source.depth_step]));
        }
      };
      float largest = 0;
      for_each_weight([&](float weight) { largest = std::max(largest, std::abs(weight)); });
      // Both the scale and its reciprocal must be normal.
      scales[lane] = std::ldexp(1.0F, std::ilogb(std::clamp(largest, 0x1p-120F, 0x1p120F)));
      for_each_weight(
          [to = halves + lane, columns, reciprocal = 1 / scales[lane]](float weight) mutable {
            *std::exchange(to, to + columns) = static_cast<float16_t>(weight * reciprocal);
          });
    }
  };
  source.format == Format::Half ? pack(static_cast<const float16_t*>(source.data))
                                : pack(static_cast<const float*>(source.data));
}

void halve_windows(const PanelProduct& product) {
  const Windows windows = product.windows;
  const size_t length = windows.run_length;
  const size_t depth = padded_depth(windows);
  auto* row = reinterpret_cast<float16_t*>(product.work);
  if (length == depth && windows.pixel_step == depth && windows.line_pixels == SIZE_MAX) {
    return halve(static_cast<const float*>(product.input) + windows.run_starts[0], row,
                 product.pixels * depth);
  }
  for_each_window(product, [&](const float* window) LAMINA_INLINE_LAMBDA {
    vst1q_f16(row + depth - kHalfStep, vreinterpretq_f16_u16(vdupq_n_u16(0)));
    float16_t* to = std::exchange(row, row + depth);
    for (const size_t start : windows.run_starts)
      halve(window + start, std::exchange(to, to + length), length);
  });
}

void multiply_in_halves(const PanelProduct& product) {
  bool overflowed = false;
  HalfPanel halves{product, &overflowed};
  const size_t depth = padded_depth(product.windows);
  halves.windows = {kOneRun, depth, depth};
  halves.input = product.work;
  Cursor cursor{product.work, 0, 0, nullptr};
  if (product.channel_count >= kLanes) multiply_up_to<HalfProducts, 4>(halves, cursor);
  if (overflowed || product.channel_count < kLanes) multiply_in_floats(product);
}

}  // namespace lamina::cpu::HWY_NAMESPACE::products
HWY_AFTER_NAMESPACE();
#endif
