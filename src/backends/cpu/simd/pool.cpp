#include "cpu/simd/pool.h"

#include <algorithm>
#include <limits>
#include <type_traits>

#include "cpu/products/share.h"
#include "cpu/simd/targets.h"
#include "lamina/backend/checkpoint.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/simd/pool.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "cpu/simd/taps-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lamina::cpu::HWY_NAMESPACE::simd {
namespace {

/// What elements of type `T` are folded in.
template <class T>
using Total = std::conditional_t<std::is_same_v<T, float>, float, int32_t>;

/// Integers come less their zero point.
template <class D, class T>
HWY_INLINE hn::Vec<D> load_total(D d, const T* from, const CodeFormat& format) {
  if constexpr (std::is_same_v<T, float>) {
    return hn::LoadU(d, from);
  } else {
    using Code = std::make_unsigned_t<T>;
    const auto stored =
        hn::PromoteTo(d, hn::LoadU(hn::Rebind<Code, D>(), reinterpret_cast<const Code*>(from)));
    return hn::Sub(hn::Xor(stored, hn::Set(d, format.flip)), hn::Set(d, format.offset()));
  }
}

template <class T, bool kIsMax>
struct PoolFold {
  using Limits = std::numeric_limits<T>;
  static constexpr T kLeast = Limits::has_infinity ? -Limits::infinity() : Limits::lowest();
  static constexpr T kStart = kIsMax ? kLeast : 0;

  template <class V>
  HWY_INLINE V operator()(V a, V b) const {
    if constexpr (!kIsMax) {
      return hn::Add(a, b);
    } else if constexpr (std::is_same_v<T, float>) {
      return greater_of(a, b);
    } else {
      return hn::Max(a, b);
    }
  }
};

/// A long window of adjacent totals.
template <class T, bool kIsMax>
HWY_INLINE void fold_adjacent(const T* from, size_t count, T* to) {
  constexpr PoolFold<T, kIsMax> kFold;
  const hn::ScalableTag<T> d;
  const auto load = [&](size_t i, auto) LAMINA_INLINE_LAMBDA { return hn::LoadU(d, from + i); };
  HWY_ALIGN T parts[kLanes];
  hn::Store(fold_vectors(count, hn::Set(d, kFold.kStart), kFold, load), d, parts);
  const hn::FixedTag<T, 1> one;
  LAMINA_UNROLL
  for (size_t i = kLanes - 1; i > 0; --i) {
    hn::StoreU(kFold(hn::LoadU(one, parts + i / 2), hn::LoadU(one, parts + i)), one, parts + i / 2);
  }
  *to = parts[0];
}

/// Slides the window along a line. `kTaps` is its width, or 0 for any.
template <class T, bool kIsMax, size_t kTaps>
HWY_NOINLINE void slide(const PoolLines& lines, const T* line, size_t pixels, T* to) {
  constexpr PoolFold<T, kIsMax> kFold;
  const size_t channels = lines.channels;
  const size_t stride = lines.stride * channels;
  const PoolTaps taps{kTaps != 0 ? kTaps : lines.columns.count, lines.columns.step};
  const auto each_tap = [&](const auto& visit) LAMINA_INLINE_LAMBDA {
    for (size_t tap = 0; tap < taps.count; ++tap) visit(line + tap * taps.step);
  };
  const auto adjacent = [&](auto d, auto total, size_t i, const T* tap)
                            LAMINA_INLINE_LAMBDA { return kFold(total, hn::LoadU(d, tap + i)); };
  if (stride == 2 && channels == 1) {
    const auto every_other = [&](auto d, auto total, size_t i, const T* tap) LAMINA_INLINE_LAMBDA {
      decltype(total) even;
      decltype(total) odd;
      hn::LoadInterleaved2(d, tap + 2 * i, even, odd);
      return kFold(total, even);
    };
    return fold_taps(pixels, kFold.kStart, each_tap, every_other, to);
  }
  size_t pixel = 0;
  if (channels == 1 && stride > 1 && taps.step == 1 && taps.count >= kLanes) {
    for (; pixel < pixels; ++pixel, line += stride)
      fold_adjacent<T, kIsMax>(line, taps.count, to + pixel);
    return;
  }
  // At a stride of 1, the whole row is like one pixel.
  const bool is_dense = lines.stride == 1;
  // What a vector of four spills past a pixel is overwritten by the next.
  for (; !is_dense && (channels == 2 || channels == 3) && pixel + 1 < pixels;
       ++pixel, line += stride) {
    fold_block<1>(hn::FixedTag<T, 4>(), 0, 0, kFold.kStart, each_tap, adjacent,
                  to + pixel * channels);
  }
  for (; pixel < (is_dense ? 1 : pixels); ++pixel, line += stride) {
    fold_taps(is_dense ? pixels * channels : channels, kFold.kStart, each_tap, adjacent,
              to + pixel * channels);
  }
}

template <class T, PoolingFunction kFunction>
HWY_INLINE void divide_totals(const PoolLines lines, const Total<T>* totals, T* to) {
  const CodeEncoder encoder(lines.output_format);
  const Floats outer = splat(lines.divisor);
  const auto divide = [&](size_t i, auto lanes) LAMINA_INLINE_LAMBDA {
    const Floats divisor = hn::Mul(hn::LoadU(kF32, lines.divisors + i), outer);
    const auto has_cells = hn::Gt(divisor, hn::Zero(kF32));
    if constexpr (std::is_same_v<T, float>) {
      Floats mean = hn::IfThenElseZero(has_cells, hn::Div(hn::LoadU(kF32, totals + i), divisor));
      if constexpr (kFunction == PoolingFunction::L2) mean = hn::Sqrt(mean);
      lanes.store(mean, kF32, to + i);
    } else {
      const Floats scale =
          hn::Div(splat(lines.input_scale), hn::Mul(splat(lines.output_scale), divisor));
      const Floats total = hn::ConvertTo(kF32, hn::LoadU(kI32, totals + i));
      const Floats steps = hn::IfThenElseZero(has_cells, hn::Mul(total, scale));
      encoder.store(steps, lanes, reinterpret_cast<std::make_unsigned_t<T>*>(to + i));
    }
  };
  const size_t count = lines.output_pixels * lines.channels;
  if (count < kLanes) return divide(0, Part{count});
  for_overlapping<kLanes>(count, [&](size_t i) LAMINA_INLINE_LAMBDA { divide(i, Whole{}); });
}

/// Folds the input rows of `count` output rows into lines.
template <class T, PoolingFunction kFunction>
HWY_INLINE void fold_lines(const PoolLines lines, size_t first_row, size_t count) {
  constexpr PoolFold<Total<T>, kFunction == PoolingFunction::Max> kFold;
  const auto take = [&](auto d, auto total, size_t i, const T* row) LAMINA_INLINE_LAMBDA {
    const auto value = load_total(d, row + i, lines.input_format);
    if constexpr (kFunction == PoolingFunction::L2) return hn::MulAdd(value, value, total);
    return kFold(total, value);
  };
  for (size_t y = 0; y < count; ++y) {
    const T* first = static_cast<const T*>(lines.input) + (first_row + y) * lines.input_step;
    const auto each_row = [&](const auto& visit) LAMINA_INLINE_LAMBDA {
      for (size_t plane = 0; plane < lines.planes.count; ++plane) {
        for (size_t row = 0; row < lines.rows.count; ++row) {
          visit(first + plane * lines.planes.step + row * lines.rows.step);
        }
      }
    };
    fold_taps(
        lines.input_pixels * lines.channels, kFold.kStart, each_row, take,
        static_cast<Total<T>*>(lines.line) + y * lines.line_step + lines.before * lines.channels);
  }
}

/// Short lines are made in batches, which the window slides through at once. The totals that
/// straddle two lines are dropped.
template <class T, PoolingFunction kFunction>
void pool_lines(const PoolLines& lines) {
  constexpr bool kIsMax = kFunction == PoolingFunction::Max;
  auto* slide_line = slide<Total<T>, kIsMax, 0>;
  if (lines.columns.count == 2) slide_line = slide<Total<T>, kIsMax, 2>;
  const size_t width = lines.output_pixels * lines.channels;
  const size_t totals_step = lines.line_step / lines.stride;
  const size_t pixels_step = totals_step / lines.channels;
  const size_t long_run = kLanes + kLongWork / (lines.channels * (lines.columns.count + 1));
  const auto* line = static_cast<const Total<T>*>(lines.line) + lines.first_tap;
  const bool is_direct = lines.divisors == nullptr && (lines.batch == 1 || totals_step == width);
  for (size_t first = 0; first < lines.count; first += lines.batch) {
    const size_t count = HWY_MIN(lines.batch, lines.count - first);
    T* to = static_cast<T*>(lines.output) + first * width;
    auto* totals = static_cast<Total<T>*>(is_direct ? to : lines.totals);
    fold_lines<T, kFunction>(lines, first, count);
    const size_t pixels = (count - 1) * pixels_step + lines.output_pixels;
    for (size_t pixel = 0; pixel < pixels; pixel += long_run) {
      if (pixel > 0) checkpoint(kLongWork);
      slide_line(lines, line + pixel * lines.stride * lines.channels,
                 HWY_MIN(long_run, pixels - pixel), totals + pixel * lines.channels);
    }
    for (size_t y = 0; y < count && !is_direct; ++y, totals += totals_step, to += width) {
      if (lines.divisors != nullptr) {
        divide_totals<T, kFunction>(lines, totals, to);
      } else if constexpr (std::is_same_v<T, float>) {
        for_widest(width, [&](auto d, size_t i) LAMINA_INLINE_LAMBDA {
          hn::StoreU(hn::LoadU(d, totals + i), d, to + i);
        });
      }
    }
  }
}

/// The numbers of the first maxima of some channels of one window.
template <class T, class D>
HWY_INLINE auto first_maxima(D d, const MaximaSearch& search, const T* window) {
  const hn::Rebind<int32_t, D> ints;
  auto best = load_total(d, window, search.format);
  auto found = hn::Zero(ints);
  const auto& [planes, rows, columns] = search.taps;
  for (size_t z = 0; z < planes.count; ++z) {
    for (size_t y = 0; y < rows.count; ++y) {
      const T* cell = window + z * planes.step + y * rows.step;
      int32_t number =
          static_cast<int32_t>(z) * search.per_tap[0] + static_cast<int32_t>(y) * search.per_tap[1];
      for (size_t x = 0; x < columns.count; ++x) {
        const auto value = load_total(d, cell + x * columns.step, search.format);
        auto wins = hn::Gt(value, best);
        if constexpr (std::is_same_v<T, float>) {
          wins = hn::Or(wins, hn::AndNot(hn::IsNaN(best), hn::IsNaN(value)));
        }
        best = hn::IfThenElse(wins, value, best);
        const auto own = hn::Set(ints, number + static_cast<int32_t>(x) * search.per_tap[2]);
        found = hn::IfThenElse(hn::RebindMask(ints, wins), own, found);
      }
    }
  }
  return found;
}

template <class D>
HWY_INLINE void store_numbers(hn::Vec<D> numbers, D d, int32_t* to) {
  hn::StoreU(numbers, d, to);
}

template <class D>
HWY_INLINE void store_numbers(hn::Vec<D> numbers, D /*d*/, int64_t* to) {
  if constexpr (hn::MaxLanes(D()) == 1) {
    *to = hn::GetLane(numbers);
  } else {
    const hn::Half<D> half;
    const hn::Repartition<int64_t, D> wide;
    hn::StoreU(hn::PromoteTo(wide, hn::LowerHalf(half, numbers)), wide, to);
    hn::StoreU(hn::PromoteTo(wide, hn::UpperHalf(half, numbers)), wide, to + hn::MaxLanes(wide));
  }
}

template <class T, class Index>
void find_maxima(const MaximaSearch& given) {
  const MaximaSearch search = given;
  const size_t work = search.taps[0].count * search.taps[1].count * search.taps[2].count * kLanes;
  const bool is_long = work * search.pixels * search.channels > kLongWork * kLanes;
  for_widest<Total<T>>(search.channels, [&]<class D>(D d, size_t channel) LAMINA_INLINE_LAMBDA {
    const hn::Rebind<int32_t, D> ints;
    const auto planes =
        hn::Mul(hn::Iota(ints, static_cast<int32_t>(channel)), hn::Set(ints, search.per_channel));
    for (size_t pixel = 0; pixel < search.pixels; ++pixel) {
      if (is_long) checkpoint(work);
      const T* window = static_cast<const T*>(search.input) + pixel * search.input_step + channel;
      const auto first =
          hn::Set(ints, search.first + static_cast<int32_t>(pixel) * search.per_pixel);
      store_numbers(hn::Add(hn::Add(first, planes), first_maxima(d, search, window)), ints,
                    static_cast<Index*>(search.output) + pixel * search.channels + channel);
    }
  });
}

}  // namespace

PoolKernel pool_kernel(PoolingFunction function, DataType type) {
  using enum PoolingFunction;
  if (function == L2) return pool_lines<float, L2>;
  const bool is_max = function == Max;
  if (type == DataType::Float32)
    return is_max ? pool_lines<float, Max> : pool_lines<float, Average>;
  if (type == DataType::Int16)
    return is_max ? pool_lines<int16_t, Max> : pool_lines<int16_t, Average>;
  return is_max ? pool_lines<uint8_t, Max> : pool_lines<uint8_t, Average>;
}

MaximaKernel maxima_kernel(DataType type, DataType index_type) {
  const bool is_wide = index_type == DataType::Int64;
  if (type == DataType::Float32)
    return is_wide ? find_maxima<float, int64_t> : find_maxima<float, int32_t>;
  return is_wide ? find_maxima<uint8_t, int64_t> : find_maxima<uint8_t, int32_t>;
}

void add_spaced_rows(const AddedRows& given) {
  const AddedRows rows = given;
  for (size_t row = 0; row < rows.rows; ++row) {
    const float* from = rows.from + row * rows.from_step;
    float* to = rows.to + row * rows.to_step;
    if (rows.stride != 1) {
      _Pragma("GCC unroll 4") for (size_t i = 0; i < rows.count; ++i) to[i * rows.stride] +=
          from[i];
    } else if (rows.count < kLanes) {
      const Part part{rows.count};
      part.store(hn::Add(part.load(kF32, from), part.load(kF32, to)), kF32, to);
    } else {
      // The last vector overlaps the one before, so its sums are formed first.
      const size_t last = rows.count - kLanes;
      const Floats end = hn::Add(hn::LoadU(kF32, from + last), hn::LoadU(kF32, to + last));
      for (size_t i = 0; i < last; i += kLanes) {
        hn::StoreU(hn::Add(hn::LoadU(kF32, from + i), hn::LoadU(kF32, to + i)), kF32, to + i);
      }
      hn::StoreU(end, kF32, to + last);
    }
  }
}

}  // namespace lamina::cpu::HWY_NAMESPACE::simd
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lamina::cpu {

PoolKernel pool_kernel(InstructionSet set, PoolingFunction function, DataType type) {
  return LAMINA_FOR_TARGET(set, simd::pool_kernel)(function, type);
}

MaximaKernel maxima_kernel(InstructionSet set, DataType type, DataType index_type) {
  return LAMINA_FOR_TARGET(set, simd::maxima_kernel)(type, index_type);
}

AddRowsKernel add_rows_kernel(InstructionSet set) {
  return LAMINA_FOR_TARGET(set, simd::add_spaced_rows);
}

}  // namespace lamina::cpu
#endif
