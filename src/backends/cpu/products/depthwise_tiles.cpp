// The register tiles of depthwise convolutions: up to eight pixels of one or two vectors of
// channels.
#include "cpu/products/depthwise_tiles.h"

#include <algorithm>
#include <type_traits>

#include "cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/products/depthwise_tiles.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "cpu/products/byte_dots-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lamina::cpu::HWY_NAMESPACE::products {
namespace {

// Eight sums keep two multipliers busy, and leave registers for a row of five weights.
constexpr size_t kMostPixels = 8;
constexpr size_t kFewestPixels = 3;
/// The vectors of a tile, where the channels fill them.
constexpr size_t kWide =
    depthwise_lanes(InstructionSet::Baseline, SIZE_MAX) / float_lanes(InstructionSet::Baseline);

/// What a lane holds.
struct FloatLanes {
  static constexpr bool kStacked = false;
  static HWY_INLINE Floats multiply_add(Floats input, Floats weights, Floats sums) {
    return multiply_add_in_order(input, weights, sums);
  }
};

#if LAMINA_HAS_BYTE_DOTS
struct StackedLanes {
  static constexpr bool kStacked = true;
  static HWY_INLINE Floats multiply_add(Floats input, Floats weights, Floats sums) {
    return add_byte_dots(input, weights, sums);
  }
};
#endif

/// The input column under the first tap of output `x`; negative in the padding.
HWY_INLINE ptrdiff_t first_column(const DepthwiseLine& line, size_t x) {
  return static_cast<ptrdiff_t>(x * line.stride) - static_cast<ptrdiff_t>(line.pad_before);
}

/// Loads each input once and uses it for every window of the tile that covers it. The tile's pixels
/// lie a dilation apart, which makes a dilated window slide like any other.
template <class Lanes, size_t kWindow, size_t kStride, size_t kTilePixels>
class SlidingWindows {
 public:
  static constexpr bool kStacked = Lanes::kStacked;
  static constexpr size_t kPixels = kTilePixels;
  static constexpr size_t kVectors = kWide;
  static constexpr size_t kColumns = (kPixels - 1) * kStride + kWindow;
  static constexpr size_t kMayBePadding = kStacked ? 0 : kWindow / 2;  // Columns, at either end.

  HWY_INLINE SlidingWindows(const DepthwiseLine& line, size_t x)
      : step_(line.dilation * line.channels), spacing_(line.dilation) {
    const auto dilation = static_cast<ptrdiff_t>(line.dilation);
    const ptrdiff_t first = first_column(line, x);
    const ptrdiff_t last = first + static_cast<ptrdiff_t>(kColumns - 1) * dilation;
    LAMINA_UNROLL
    for (ptrdiff_t i = 0; i < static_cast<ptrdiff_t>(kMayBePadding); ++i) {
      padding_ |= unsigned{first + i * dilation < 0} << i;
      padding_ |= unsigned{last - i * dilation >= static_cast<ptrdiff_t>(line.input_width)}
                  << (kColumns - 1 - static_cast<size_t>(i));
    }
  }

  HWY_INLINE size_t spacing() const { return spacing_; }
  HWY_INLINE size_t window() const { return kWindow; }

  HWY_INLINE void accumulate_row(WholeVectors /*access*/, const float* input, const float* weights,
                                 Floats (&sums)[kPixels * kVectors]) const {
    Floats taps[kWindow * kVectors];
    LAMINA_UNROLL
    for (size_t i = 0; i < kWindow * kVectors; ++i)
      taps[i] = hn::LoadU(kFloats, weights + i * kLanes);
    Floats values[kColumns][kVectors];
    LAMINA_UNROLL
    for (size_t column = 0; column < kColumns; ++column) {
      // An address can add the step once or twice for free.
      if (column % 3 == 0 && column > 0) input = opaque(input + 3 * step_);
      if (loads_early(column + 1)) load(input + (column % 3 + 1) * step_, values[column + 1]);
      if (at_an_end(column) && HWY_UNLIKELY((padding_ >> column & 1U) != 0)) continue;
      if (!loads_early(column)) load(input + column % 3 * step_, values[column]);
      LAMINA_UNROLL
      for (size_t i = 0; i < kWindow * kVectors; ++i) {
        const size_t tap = i / kVectors;
        const size_t pixel = (column - tap) / kStride;
        if (column >= tap && (column - tap) % kStride == 0 && pixel < kPixels) {
          Floats& sum = sums[pixel * kVectors + i % kVectors];
          sum = Lanes::multiply_add(values[column][i % kVectors], taps[i], sum);
        }
      }
    }
  }

 private:
  static constexpr bool at_an_end(size_t column) {
    return column + 1 <= kMayBePadding || column >= kColumns - kMayBePadding;
  }
  /// Arm's small cores run in order, so a column is loaded before the last one's products.
  static constexpr bool loads_early(size_t column) {
    return kNeon && column > 0 && !at_an_end(column);
  }

  static HWY_INLINE void load(const float* from, Floats (&values)[kVectors]) {
    LAMINA_UNROLL
    for (size_t v = 0; v < kVectors; ++v)
      values[v] = in_register(hn::LoadU(kFloats, from + v * kLanes));
  }

  size_t step_;
  size_t spacing_;
  unsigned padding_ = 0;  // A bit for each column.
};

/// Any window, at one load for each product. Several pixels must lie clear of the padding.
/// With `kPacks`, each of the tile's pixels is as many adjacent ones as a vector holds.
template <class Lanes, size_t kTilePixels, size_t kTileVectors, bool kPacks = false>
class SeparateWindows {
 public:
  static constexpr bool kStacked = Lanes::kStacked;
  static constexpr size_t kPixels = kTilePixels;
  static constexpr size_t kVectors = kTileVectors;

  HWY_INLINE SeparateWindows(const DepthwiseLine& line, size_t x)
      : line_(line), spacing_(kPacks ? kLanes / line.channels : 1), taps_{0, line.window} {
    if constexpr (kPixels > 1) return;
    const ptrdiff_t first = first_column(line, x);
    const auto taps_before = [&](ptrdiff_t column) {
      const auto distance = static_cast<size_t>(std::max<ptrdiff_t>(column - first, 0));
      return std::min(divide_rounding_up(distance, line.dilation), line.window);
    };
    taps_ = {taps_before(0), taps_before(static_cast<ptrdiff_t>(line.input_width))};
  }

  HWY_INLINE size_t spacing() const { return spacing_; }
  HWY_INLINE size_t window() const { return line_.window; }

  template <class Access>
  HWY_INLINE void accumulate_row(Access access, const float* input, const float* weights,
                                 Floats (&sums)[kPixels * kVectors]) const {
    for (size_t tap = taps_.begin; tap < taps_.end; ++tap) {
      Floats weight[kVectors];
      LAMINA_UNROLL
      for (size_t v = 0; v < kVectors; ++v) {
        weight[v] = hn::LoadU(kFloats, weights + (tap * kVectors + v) * kLanes);
      }
      const float* pixel = input + tap * line_.dilation * line_.channels;
      LAMINA_UNROLL
      for (size_t i = 0; i < kPixels * kVectors; ++i) {
        const size_t v = i % kVectors;
        const Floats values = access.load(pixel + v * kLanes);
        sums[i] = kStacked ? Lanes::multiply_add(values, weight[v], sums[i])
                           : hn::MulAdd(values, weight[v], sums[i]);
        if (v + 1 == kVectors) pixel = opaque(pixel + spacing_ * line_.stride * line_.channels);
      }
    }
  }

 private:
  const DepthwiseLine& line_;
  size_t spacing_;
  Interval taps_;
};

template <bool kStacked, class Place>
HWY_INLINE void finish(Floats (&sums)[Place::kSize], const DepthwiseRow& row, const Place& place) {
  const Epilogue& epilogue = *row.epilogue;
  if constexpr (kStacked) {
    LAMINA_UNROLL
    for (Floats& sum : sums) sum = hn::ConvertTo(kFloats, hn::BitCast(kInts, sum));
  } else if (epilogue.format == Format::Float) {
    return finish_floats(sums, epilogue, row.destination, place);
  } else if (HWY_UNLIKELY(row.late_biases != nullptr)) {
    Ints biases[kWide];
    LAMINA_UNROLL
    for (size_t v = 0; v < kWide; ++v) biases[v] = place.per_channel(row.late_biases, v);
    LAMINA_UNROLL
    for (size_t i = 0; i < Place::kSize; ++i) {
      sums[i] = hn::ConvertTo(kFloats, hn::Add(round_in_range(sums[i]), biases[i % kWide]));
    }
  }
  requantize(sums, epilogue, row.destination, place);
}

/// Computes `tiles` tiles, the first of which starts at output `x`.
template <class Windows, class Access>
HWY_NOINLINE void convolve_tiles(const DepthwiseRow& row, Access access, size_t x, size_t tiles) {
  // A copy, which no store of bytes can be taken to change.
  const DepthwiseLine line = row.line;
  constexpr size_t kVectors = Windows::kVectors;
  constexpr size_t kChannels = kVectors * kLanes;
  using Place = TilePlace<Windows::kPixels, kVectors, Access>;
  const size_t last_channel = std::max(line.channels, kChannels) - kChannels;
  for (; tiles > 0; --tiles) {
    const Windows windows(line, x);

    const ptrdiff_t first = first_column(line, x) * static_cast<ptrdiff_t>(line.channels);
    for (size_t vector = row.vectors.begin; vector < row.vectors.end; ++vector) {
      const size_t channel = std::min(vector * kChannels, last_channel);
      const Place place{access, channel, x * line.channels + channel,
                        windows.spacing() * line.channels, kChannels - kLanes};
      Floats sums[Place::kSize];
      LAMINA_UNROLL
      for (size_t v = 0; v < kVectors; ++v) {
        sums[v] = !Windows::kStacked && row.biases == nullptr ? hn::Zero(kFloats)
                                                              : place.per_channel(row.biases, v);
      }
      LAMINA_UNROLL
      for (size_t i = kVectors; i < Place::kSize; ++i) sums[i] = sums[i % kVectors];
      const float* weights = row.weights + vector * row.vector_weights;
      const float* input = row.input;
      for (size_t rows = row.rows; rows > 0; --rows) {
        windows.accumulate_row(access, input + first + channel, weights, sums);
        weights += windows.window() * kChannels;
        input += row.row_step;
        if (input >= row.ring_end) input -= row.ring_size;
      }
      finish<Windows::kStacked>(sums, row, place);
    }
    x += Windows::kPixels * windows.spacing();
  }
}

/// On NEON, a row of seven weights leaves room for fewer sums.
template <size_t kWindow>
constexpr size_t kMostSlidingPixels = kNeon && kWindow == 7 ? 6 : kMostPixels;

template <class Lanes, size_t kWindow, size_t kStride, size_t kMost = kMostSlidingPixels<kWindow>>
HWY_INLINE void slide_tiles(const DepthwiseRow& row, size_t x, size_t pixels, size_t tiles) {
  if (pixels == kMost) {
    convolve_tiles<SlidingWindows<Lanes, kWindow, kStride, kMost>>(row, WholeVectors{}, x, tiles);
  } else if constexpr (kMost > kFewestPixels) {
    slide_tiles<Lanes, kWindow, kStride, kMost - 1>(row, x, pixels, tiles);
  }
}

/// Cuts the row into tiles of nearly equal size, so that none is left with too few pixels.
template <class Lanes, size_t kWindow, size_t kStride>
void slide_row(const DepthwiseRow& row) {
  const size_t dilation = row.line.dilation;
  for (size_t phase = 0; phase < dilation; ++phase) {
    const size_t pixels = divide_rounding_up(row.line.output_width - phase, dilation);
    const size_t tiles = divide_rounding_up(pixels, kMostSlidingPixels<kWindow>);
    const size_t size = pixels / tiles;
    const size_t larger = pixels % tiles;
    if (larger > 0) slide_tiles<Lanes, kWindow, kStride>(row, phase, size + 1, larger);
    slide_tiles<Lanes, kWindow, kStride>(row, phase + larger * (size + 1) * dilation, size,
                                         tiles - larger);
  }
}

/// The outputs whose windows touch no padding.
Interval clear_outputs(const DepthwiseLine& line) {
  const size_t extent = (line.window - 1) * line.dilation + 1;
  const size_t reach = line.pad_before + line.input_width;
  const size_t begin =
      std::min(divide_rounding_up(line.pad_before, line.stride), line.output_width);
  return {begin, std::clamp(reach < extent ? 0 : (reach - extent) / line.stride + 1, begin,
                            line.output_width)};
}

/// Covers `outputs` with tiles of `pixels` each, of which the last steps back. Returns the output
/// after them.
template <class Windows, class Access>
size_t cover_with_tiles(const DepthwiseRow& row, Access access, Interval outputs, size_t pixels) {
  if (outputs.empty() || outputs.size() < pixels) return outputs.begin;
  convolve_tiles<Windows>(row, access, outputs.begin, outputs.size() / pixels);
  if (outputs.size() % pixels > 0) convolve_tiles<Windows>(row, access, outputs.end - pixels, 1);
  return outputs.end;
}

template <class Lanes, size_t kVectors, class Access>
void convolve_separately(const DepthwiseRow& row, Access access) {
  const DepthwiseLine& line = row.line;
  const Interval clear = clear_outputs(line);
  convolve_tiles<SeparateWindows<Lanes, 1, kVectors>>(row, access, 0, clear.begin);
  size_t x = clear.begin;
  if constexpr (std::is_same_v<Access, PartVector>) {
    // A vector's spare lanes hold a part of one more pixel, which must be clear too.
    const size_t spare = kLanes % line.channels == 0 || clear.empty() ? 0 : 1;
    if (line.stride == 1) {
      x = cover_with_tiles<SeparateWindows<Lanes, kMostPixels, 1, true>>(
          row, WholeVectors{}, {x, clear.end - spare}, kMostPixels * (kLanes / line.channels));
      // For a short row, such as one of a detector's scores.
      x = cover_with_tiles<SeparateWindows<Lanes, 2, 1, true>>(
          row, WholeVectors{}, {x, clear.end - spare}, 2 * (kLanes / line.channels));
    }
  }
  x = cover_with_tiles<SeparateWindows<Lanes, kMostPixels, kVectors>>(row, access, {x, clear.end},
                                                                      kMostPixels);
  convolve_tiles<SeparateWindows<Lanes, 1, kVectors>>(row, access, x, line.output_width - x);
}

template <class Lanes, size_t kVectors>
void convolve_any_row(const DepthwiseRow& row) {
  convolve_separately<Lanes, kVectors>(row, WholeVectors{});
}

void convolve_narrow_row(const DepthwiseRow& row) {
  convolve_separately<FloatLanes, 1>(row, PartVector{row.line.channels});
}

bool can_slide(const DepthwiseLine& line) {
  const size_t half = line.window / 2 * line.dilation;
  const size_t last_centre = (line.output_width - 1) * line.stride + half;
  return (line.stride == 1 || (line.stride == 2 && line.dilation == 1)) &&
         line.output_width >= kFewestPixels * line.dilation && line.pad_before <= half &&
         last_centre < line.pad_before + line.input_width;
}

template <class Lanes>
ConvolveRow wide_kernel(const DepthwiseLine& line) {
  if (!can_slide(line)) return convolve_any_row<Lanes, kWide>;
  if (line.window == 3) return line.stride == 1 ? slide_row<Lanes, 3, 1> : slide_row<Lanes, 3, 2>;
  if (line.window == 5) return line.stride == 1 ? slide_row<Lanes, 5, 1> : slide_row<Lanes, 5, 2>;
  if (line.window == 7 && line.stride == 1) return slide_row<Lanes, 7, 1>;
  return convolve_any_row<Lanes, kWide>;
}

}  // namespace

ConvolveRow depthwise_kernel(const DepthwiseLine& line) {
  if (line.channels < kLanes) return convolve_narrow_row;
  return line.channels < kWide * kLanes ? convolve_any_row<FloatLanes, 1>
                                        : wide_kernel<FloatLanes>(line);
}

ConvolveRow stacked_depthwise_kernel([[maybe_unused]] const DepthwiseLine& line) {
#if LAMINA_HAS_BYTE_DOTS
  return wide_kernel<StackedLanes>(line);
#else
  return nullptr;
#endif
}

}  // namespace lamina::cpu::HWY_NAMESPACE::products
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lamina::cpu {

ConvolveRow depthwise_kernel(InstructionSet set, const DepthwiseLine& line) {
  return LAMINA_FOR_TARGET(set, products::depthwise_kernel)(line);
}

ConvolveRow stacked_depthwise_kernel(InstructionSet set, const DepthwiseLine& line) {
  return LAMINA_FOR_TARGET(set, products::stacked_depthwise_kernel)(line);
}

}  // namespace lamina::cpu
#endif
