// The transforms of Lavin and Gray, "Fast Algorithms for Convolutional Neural Networks" (2016).
//
// Their weight transforms hold fractions. For integers these are multiplied up to whole numbers,
// and the sums come out as an exact multiple of the true ones, modulo 2^32.
#include "cpu/products/winograd_tiles.h"

#include <algorithm>
#include <type_traits>

#include <cfloat>

#include "cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/products/winograd_tiles.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "cpu/products/toom_cook-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lamina::cpu::HWY_NAMESPACE::products {
namespace {

template <class V>
constexpr bool kIsFloat = std::is_same_v<V, Floats>;

template <int kFactor, class V>
HWY_INLINE V times(V v) {
  if constexpr (!kIsFloat<V> && kFactor > 0 && (kFactor & (kFactor - 1)) == 0) {
    return hn::ShiftLeft<__builtin_ctz(kFactor)>(v);
  } else {
    return hn::Mul(v, hn::Set(hn::DFromV<V>(), kFactor));
  }
}

/// kFactor * a + b.
template <int kFactor, class V>
HWY_INLINE V scaled_sum(V a, V b) {
  if constexpr (kIsFloat<V>) {
    return hn::MulAdd(a, hn::Set(kFloats, kFactor), b);
  } else if constexpr (kFactor < 0) {
    return hn::Sub(b, times<-kFactor>(a));
  } else {
    return hn::Add(b, times<kFactor>(a));
  }
}

/// Multiplies floats by kNumerator / kDenominator, and integers by kNumerator alone.
template <int kNumerator, int kDenominator, class V>
HWY_INLINE V fraction(V v) {
  if constexpr (kIsFloat<V>) {
    return hn::Mul(v, hn::Set(kFloats, static_cast<float>(kNumerator) / kDenominator));
  } else {
    return times<kNumerator>(v);
  }
}

// Each struct has the three transforms along one axis. `taps` undoes `weights`, for floats.

struct TileOf2 {
  static constexpr size_t kOutputs = 2;
  static constexpr size_t kTaps = 3;
  static constexpr size_t kInputs = 4;

  template <class V>
  static HWY_INLINE void weights(const V (&g)[3], V (&u)[4]) {
    const V ends = hn::Add(g[0], g[2]);
    u[0] = fraction<2, 2>(g[0]);
    u[1] = fraction<1, 2>(hn::Add(ends, g[1]));
    u[2] = fraction<1, 2>(hn::Sub(ends, g[1]));
    u[3] = fraction<2, 2>(g[2]);
  }
  static HWY_INLINE void taps(const Floats (&u)[4], Floats (&g)[3]) {
    g[0] = u[0];
    g[1] = hn::Sub(u[1], u[2]);
    g[2] = u[3];
  }
  template <class V>
  static HWY_INLINE void input(const V (&d)[4], V (&v)[4]) {
    v[0] = hn::Sub(d[0], d[2]);
    v[1] = hn::Add(d[1], d[2]);
    v[2] = hn::Sub(d[2], d[1]);
    v[3] = hn::Sub(d[3], d[1]);
  }
  template <class V>
  static HWY_INLINE void output(const V (&m)[4], V (&y)[2]) {
    y[0] = hn::Add(m[0], hn::Add(m[1], m[2]));
    y[1] = hn::Add(m[3], hn::Sub(m[1], m[2]));
  }
  /// Integer sums are 2 * 2 times too large.
  static HWY_INLINE Ints true_sums(Ints sums) { return hn::ShiftRight<2>(sums); }
};

struct TileOf4 {
  static constexpr size_t kOutputs = 4;
  static constexpr size_t kTaps = 3;
  static constexpr size_t kInputs = 6;

  /// The last integer weight would be 24 times its tap, and overflow; `output` makes up the 4.
  template <class V>
  static HWY_INLINE void weights(const V (&g)[3], V (&u)[6]) {
    const V ends = hn::Add(g[0], g[2]);
    const V even = scaled_sum<4>(g[2], g[0]);
    u[0] = fraction<6, 24>(g[0]);
    u[1] = fraction<-4, 24>(hn::Add(ends, g[1]));
    u[2] = fraction<-4, 24>(hn::Sub(ends, g[1]));
    u[3] = fraction<1, 24>(scaled_sum<2>(g[1], even));
    u[4] = fraction<1, 24>(scaled_sum<-2>(g[1], even));
    u[5] = fraction<6, 24>(g[2]);
  }
  static HWY_INLINE void taps(const Floats (&u)[6], Floats (&g)[3]) {
    g[0] = times<4>(u[0]);
    g[1] = times<3>(hn::Sub(u[2], u[1]));
    g[2] = times<4>(u[5]);
  }
  template <class V>
  static HWY_INLINE void input(const V (&d)[6], V (&v)[6]) {
    const V even_by_4 = scaled_sum<-4>(d[2], d[4]);
    const V odd_by_4 = scaled_sum<-4>(d[1], d[3]);
    const V even = hn::Sub(d[4], d[2]);
    const V odd = hn::Sub(d[3], d[1]);
    v[0] = scaled_sum<4>(hn::Sub(d[0], d[2]), even);
    v[1] = hn::Add(even_by_4, odd_by_4);
    v[2] = hn::Sub(even_by_4, odd_by_4);
    v[3] = scaled_sum<2>(odd, even);
    v[4] = scaled_sum<-2>(odd, even);
    v[5] = scaled_sum<-4>(odd, hn::Sub(d[5], d[3]));
  }
  template <class V>
  static HWY_INLINE void output(const V (&m)[6], V (&y)[4]) {
    const V inner_sum = hn::Add(m[1], m[2]);
    const V inner_difference = hn::Sub(m[1], m[2]);
    const V outer_sum = hn::Add(m[3], m[4]);
    const V outer_difference = hn::Sub(m[3], m[4]);
    y[0] = hn::Add(m[0], hn::Add(inner_sum, outer_sum));
    y[1] = scaled_sum<2>(outer_difference, inner_difference);
    y[2] = scaled_sum<4>(outer_sum, inner_sum);
    y[3] = scaled_sum<4>(m[5], scaled_sum<8>(outer_difference, inner_difference));
  }
  /// Integer sums are 24 * 24 = 9 * 64 times too large. Nine has an inverse modulo 2^32.
  static HWY_INLINE Ints true_sums(Ints sums) {
    constexpr int32_t kInverseOf9 = 954'437'177;
    return hn::ShiftRight<6>(hn::Mul(sums, hn::Set(kInts, kInverseOf9)));
  }
};

/// Applies `transform` down the columns of a square of vectors and then along its rows, each of
/// which goes to `emit(row, values)`.
template <size_t kIn, size_t kOut, class T, class Transform, class Emit>
HWY_INLINE void transform_square(const T* from, size_t row_step, size_t column_step,
                                 Transform transform, Emit emit) {
  const hn::ScalableTag<T> d;
  using V = hn::Vec<decltype(d)>;
  V half_done[kOut][kIn];
  V out[kOut];
  LAMINA_UNROLL_ON_NEON
  for (size_t column = 0; column < kIn; ++column, from += column_step) {
    V in[kIn];
    LAMINA_UNROLL
    for (size_t row = 0; row < kIn; ++row) in[row] = hn::LoadU(d, from + row * row_step);
    transform(in, out);
    LAMINA_UNROLL
    for (size_t row = 0; row < kOut; ++row) half_done[row][column] = out[row];
  }
  LAMINA_UNROLL_ON_NEON
  for (size_t row = 0; row < kOut; ++row) {
    transform(half_done[row], out);
    emit(row, out);
  }
}

template <class V, size_t kCount, class T>
HWY_INLINE void store_planes(const V (&values)[kCount], size_t row, T* planes, size_t plane_step) {
  planes += row * kCount * plane_step;
  LAMINA_UNROLL
  for (size_t i = 0; i < kCount; ++i)
    hn::StoreU(values[i], hn::DFromV<V>(), planes + i * plane_step);
}

template <class Tile, class T>
void transform_weights(void* planes, size_t plane_step, size_t count) {
  for (size_t i = 0; i < count; i += hn::Lanes(hn::ScalableTag<T>())) {
    T* const first = static_cast<T*>(planes) + i;
    transform_square<Tile::kTaps, Tile::kInputs>(
        first, Tile::kTaps * plane_step, plane_step,
        [](const auto& in, auto& out) LAMINA_INLINE_LAMBDA { Tile::weights(in, out); },
        [=](size_t row, const auto& values)
            LAMINA_INLINE_LAMBDA { store_planes(values, row, first, plane_step); });
  }
}

template <class Tile>
void recover_taps(const float* planes, size_t plane_step, size_t count, float* taps) {
  for (size_t i = 0; i < count; i += kLanes) {
    transform_square<Tile::kInputs, Tile::kTaps>(
        planes + i, Tile::kInputs * plane_step, plane_step,
        [](const auto& in, auto& out) LAMINA_INLINE_LAMBDA { Tile::taps(in, out); },
        [=](size_t row, const auto& values)
            LAMINA_INLINE_LAMBDA { store_planes(values, row, taps + i, count); });
  }
}

void find_peaks(const float* image, size_t pixels, size_t channels, float* peaks) {
  for (size_t pixel = 0; pixel < pixels; ++pixel, image += channels) {
    // As integers, magnitudes keep their order, and NaN lies above infinity.
    Ints peak = hn::Zero(kInts);
    for (size_t next = 0; next < channels; next += kLanes) {
      const Floats x = hn::LoadU(kFloats, image + std::min(next, channels - kLanes));
      peak = hn::Max(peak, hn::BitCast(kInts, hn::Abs(x)));
    }
    const Ints finite = hn::Min(peak, hn::BitCast(kInts, hn::Set(kFloats, FLT_MAX)));
    peaks[pixel] = hn::GetLane(hn::BitCast(kFloats, hn::MaxOfLanes(kInts, finite)));
  }
}

/// Calls `visit(index in the range, top row, left column)`.
template <class Visit>
HWY_INLINE void for_each_tile(TileRange range, Visit visit) {
  size_t y = range.tiles.begin / range.tiles_per_row;
  size_t x = range.tiles.begin % range.tiles_per_row;
  for (size_t tile = 0; tile < range.tiles.size(); ++tile) {
    visit(tile, range.rows.first_pixel(y), range.columns.first_pixel(x));
    if (++x == range.tiles_per_row) x = 0, ++y;
  }
}

template <class Tile, class T>
void transform_input(const InputTiles& arguments) {
  constexpr size_t kStep = hn::MaxLanes(hn::ScalableTag<T>());
  const InputTiles job = arguments;
  for_each_tile(job.range, [&](size_t tile, size_t y, size_t x) LAMINA_INLINE_LAMBDA {
    const T* corner = static_cast<const T*>(job.image) + y * job.row_step + x * job.channels;
    for (size_t next = 0; next < job.channels; next += kStep) {
      const size_t channel = std::min(next, job.channels - kStep);
      T* planes = static_cast<T*>(job.planes) + tile * job.channels + channel;
      transform_square<Tile::kInputs, Tile::kInputs>(
          corner + channel, job.range.rows.dilation * job.row_step,
          job.range.columns.dilation * job.channels,
          [](const auto& in, auto& out) LAMINA_INLINE_LAMBDA { Tile::input(in, out); },
          [&](size_t row, const auto& values)
              LAMINA_INLINE_LAMBDA { store_planes(values, row, planes, job.plane_step); });
    }
  });
}

template <class Tile, size_t kPixels, class V>
HWY_INLINE void finish_pixels(const V* sums, V bias, const OutputTiles& job, size_t pixel,
                              size_t channel) {
  const TilePlace<kPixels, 1, WholeVectors> place{
      {}, channel, pixel * job.pixel_step + channel, job.range.columns.dilation * job.pixel_step};
  Floats values[kPixels];
  if constexpr (kIsFloat<V>) {
    LAMINA_UNROLL
    for (size_t i = 0; i < kPixels; ++i) values[i] = hn::Add(sums[i], bias);
    finish_floats(values, *job.epilogue, job.destination, place);
  } else {
    LAMINA_UNROLL
    for (size_t i = 0; i < kPixels; ++i) {
      values[i] = hn::ConvertTo(kFloats, hn::Add(Tile::true_sums(sums[i]), bias));
    }
    requantize(values, *job.epilogue, job.destination, place);
  }
}

template <class Tile, class Sum>
void transform_output(const OutputTiles& arguments) {
  const hn::ScalableTag<Sum> d;
  const OutputTiles job = arguments;
  for_each_tile(job.range, [&](size_t tile, size_t y, size_t x) LAMINA_INLINE_LAMBDA {
    const Sum* planes = static_cast<const Sum*>(job.planes) + tile * job.channels.size();
    for (size_t next = job.channels.begin; next < job.channels.end; next += kLanes) {
      const size_t channel = std::min(next, job.channels.end - kLanes);
      const auto* biases = static_cast<const Sum*>(job.biases);
      const auto bias = biases == nullptr ? hn::Zero(d) : hn::LoadU(d, biases + channel);
      transform_square<Tile::kInputs, Tile::kOutputs>(
          planes + (channel - job.channels.begin), Tile::kInputs * job.plane_step, job.plane_step,
          [](const auto& in, auto& out) LAMINA_INLINE_LAMBDA { Tile::output(in, out); },
          [&](size_t row, const auto& sums) LAMINA_INLINE_LAMBDA {
            const size_t line = y + row * job.range.rows.dilation;
            if (line >= job.height) return;
            const size_t pixel = line * job.width + x;
            const size_t gap = job.range.columns.dilation;
            if (x + (Tile::kOutputs - 1) * gap < job.width) {
              finish_pixels<Tile, Tile::kOutputs>(sums, bias, job, pixel, channel);
              return;
            }
            LAMINA_UNROLL
            for (size_t i = 0; i + 1 < Tile::kOutputs; ++i) {
              if (x + i * gap < job.width)
                finish_pixels<Tile, 1>(sums + i, bias, job, pixel + i * gap, channel);
            }
          });
    }
  });
}

template <class Tile>
WinogradKernels float_kernels() {
  return {transform_weights<Tile, float>, transform_input<Tile, float>,
          transform_output<Tile, float>, recover_taps<Tile>, find_peaks};
}

template <class Tile>
WinogradKernels integer_kernels() {
  return {transform_weights<Tile, int16_t>, transform_input<Tile, int16_t>,
          transform_output<Tile, int32_t>};
}

}  // namespace

/// A sum of squares takes one instruction for each vector, keeps a NaN, and passes the limit's
/// square if any one term does.
bool is_surely_within(const float* values, size_t count, float limit) {
  constexpr size_t kSums = 8;
  // Few enough that values far below the limit do not add up to it.
  constexpr size_t kTermsPerSum = 32;
  const Floats most = hn::Set(kFloats, limit * limit);
  for (size_t i = 0; i < count;) {
    Floats sums[kSums];
    LAMINA_UNROLL
    for (Floats& sum : sums) sum = hn::Zero(kFloats);
    const size_t end = std::min(count, i + kTermsPerSum * kSums * kLanes);
    for (; i + kSums * kLanes <= end; i += kSums * kLanes) {
      LAMINA_UNROLL
      for (size_t s = 0; s < kSums; ++s) {
        const Floats x = hn::LoadU(kFloats, values + i + s * kLanes);
        sums[s] = hn::MulAdd(x, x, sums[s]);
      }
    }
    for (; i < end; i += kLanes) {
      const Floats x = hn::LoadU(kFloats, values + std::min(i, count - kLanes));
      sums[0] = hn::MulAdd(x, x, sums[0]);
    }
    auto within = hn::Le(sums[0], most);
    LAMINA_UNROLL
    for (size_t s = 1; s < kSums; ++s) within = hn::And(within, hn::Le(sums[s], most));
    if (!hn::AllTrue(kFloats, within)) return false;
  }
  return true;
}

WinogradKernels winograd_kernels(bool is_float, size_t tile, size_t taps) {
  if (!is_float) return tile == 2 ? integer_kernels<TileOf2>() : integer_kernels<TileOf4>();
  if (taps == 5)
    return tile == 2 ? float_kernels<ToomCook<2, 5>>() : float_kernels<ToomCook<4, 5>>();
  if (tile == 6) return float_kernels<ToomCook<6, 3>>();
  return tile == 2 ? float_kernels<TileOf2>() : float_kernels<TileOf4>();
}

}  // namespace lamina::cpu::HWY_NAMESPACE::products
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lamina::cpu {

WinogradKernels winograd_kernels(InstructionSet set, bool is_float, size_t tile, size_t taps) {
  return LAMINA_FOR_TARGET(set, products::winograd_kernels)(is_float, tile, taps);
}

bool is_surely_within(InstructionSet set, const float* values, size_t count, float limit) {
  return LAMINA_FOR_TARGET(set, products::is_surely_within)(values, count, limit);
}

}  // namespace lamina::cpu
#endif
