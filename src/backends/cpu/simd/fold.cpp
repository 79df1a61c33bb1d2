#include "cpu/simd/fold.h"

#include <limits>
#include <type_traits>

#include "cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/simd/fold.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "cpu/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lamina::cpu::HWY_NAMESPACE::simd {
namespace {

// A fold says how to read, combine and write vectors. `across` combines the lanes into the first.

struct FloatFold {
  using Element = float;
  using V = Floats;
  static constexpr size_t kStep = kLanes;

  template <class Lanes>
  HWY_INLINE V load(Lanes lanes, const float* from) const {
    return lanes.load(kF32, from);
  }
};

struct FloatSum : FloatFold, Plus {
  float scale;

  HWY_INLINE explicit FloatSum(const FoldBlock& block) : scale(block.scale) {}
  static HWY_INLINE V identity() { return hn::Zero(kF32); }
  static HWY_INLINE V across(V v) { return hn::SumOfLanes(kF32, v); }
  template <class Lanes>
  HWY_INLINE void store(V sum, Lanes lanes, float* to) const {
    lanes.store(hn::Mul(sum, splat(scale)), kF32, to);
  }
};

template <bool kMax>
struct FloatExtreme : FloatFold {
  HWY_INLINE explicit FloatExtreme(const FoldBlock& /*unused*/) {}
  static HWY_INLINE V identity() { return splat(kMax ? -kInfinity : kInfinity); }
  static HWY_INLINE V across(V v) {
    if (!hn::AllFalse(kF32, hn::IsNaN(v))) return hn::NaN(kF32);
    return kMax ? hn::MaxOfLanes(kF32, v) : hn::MinOfLanes(kF32, v);
  }
  HWY_INLINE V operator()(V a, V b) const { return extreme_of<kMax>(a, b); }
  template <class Lanes>
  HWY_INLINE void store(V extreme, Lanes lanes, float* to) const {
    lanes.store(extreme, kF32, to);
  }
};

struct ByteSum : Plus {
  using Element = uint8_t;
  using V = Ints;
  static constexpr size_t kStep = kLanes;

  Ints flip;
  Ints offsets;
  float scale;
  CodeEncoder encoder;

  HWY_INLINE explicit ByteSum(const FoldBlock& block)
      : flip(hn::Set(kI32, block.input_format.flip)),
        offsets(hn::Set(kI32, block.input_format.offset() *
                                  static_cast<int32_t>(block.rows.count * block.columns.count))),
        scale(block.scale),
        encoder(block.output_format) {}
  static HWY_INLINE V identity() { return hn::Zero(kI32); }
  static HWY_INLINE V across(V v) { return hn::SumOfLanes(kI32, v); }
  template <class Lanes>
  HWY_INLINE V load(Lanes lanes, const uint8_t* from) const {
    return hn::Xor(hn::PromoteTo(kI32, lanes.load(kNarrowU8, from)), flip);
  }
  template <class Lanes>
  HWY_INLINE void store(V sum, Lanes lanes, uint8_t* to) const {
    encoder.store(hn::Mul(hn::ConvertTo(kF32, hn::Sub(sum, offsets)), splat(scale)), lanes, to);
  }
};

/// Sixteen bytes at a time on every target, since layers often have no more channels than that.
struct ByteMax : Greatest {
  using Element = uint8_t;
  static constexpr size_t kStep = 16;
  static constexpr hn::FixedTag<uint8_t, kStep> kTag{};
  using V = hn::Vec<hn::FixedTag<uint8_t, kStep>>;

  V flip;

  HWY_INLINE explicit ByteMax(const FoldBlock& block)
      : flip(hn::Set(kTag, static_cast<uint8_t>(block.input_format.flip))) {}
  static HWY_INLINE V identity() { return hn::Zero(kTag); }
  static HWY_INLINE V across(V v) {
    v = hn::Max(v, hn::ShiftRightBytes<8>(kTag, v));
    v = hn::Max(v, hn::ShiftRightBytes<4>(kTag, v));
    v = hn::Max(v, hn::ShiftRightBytes<2>(kTag, v));
    return hn::Max(v, hn::ShiftRightBytes<1>(kTag, v));
  }
  template <class Lanes>
  HWY_INLINE V load(Lanes lanes, const uint8_t* from) const {
    return hn::Xor(lanes.load(kTag, from), flip);
  }
  template <class Lanes>
  HWY_INLINE void store(V extreme, Lanes lanes, uint8_t* to) const {
    lanes.store(hn::Xor(extreme, flip), kTag, to);
  }
};

/// Combines the lanes of `v` into the first, by halves.
template <class D, class Combine>
HWY_INLINE hn::Vec<D> fold_lanes(D d, hn::Vec<D> v, const Combine& combine) {
  if constexpr (hn::MaxLanes(D()) == 1) {
    return v;
  } else {
    const hn::Half<D> half;
    const auto halves = combine(hn::LowerHalf(half, v), hn::UpperHalf(half, v));
    return hn::Set(d, hn::GetLane(fold_lanes(half, halves, combine)));
  }
}

/// For values that need no decoding.
template <class T, FoldKind kKind>
struct PlainFold {
  using Element = T;
  static constexpr hn::ScalableTag<T> kTag{};
  static constexpr size_t kStep = hn::MaxLanes(kTag);
  using V = hn::Vec<hn::ScalableTag<T>>;

  HWY_INLINE explicit PlainFold(const FoldBlock& /*unused*/) {}
  static HWY_INLINE V identity() {
    using Limits = std::numeric_limits<T>;
    if (kKind == FoldKind::Sum || kKind == FoldKind::Product) {
      return hn::Set(kTag, kKind == FoldKind::Sum ? 0 : 1);
    }
    constexpr T kMost = Limits::has_infinity ? Limits::infinity() : Limits::max();
    constexpr T kLeast = Limits::has_infinity ? -kMost : Limits::min();
    return hn::Set(kTag, kKind == FoldKind::Max ? kLeast : kMost);
  }
  HWY_INLINE V across(V v) const { return fold_lanes(kTag, v, *this); }
  template <class Vector>
  HWY_INLINE Vector operator()(Vector a, Vector b) const {
    if constexpr (kKind == FoldKind::Sum) {
      return hn::Add(a, b);
    } else if constexpr (kKind == FoldKind::Product) {
      return hn::Mul(a, b);
    } else {
      return any_extreme_of < kKind == FoldKind::Max > (a, b);
    }
  }
  template <class Lanes>
  HWY_INLINE V load(Lanes lanes, const T* from) const {
    return lanes.load(kTag, from);
  }
  template <class Lanes>
  HWY_INLINE void store(V total, Lanes lanes, T* to) const {
    lanes.store(total, kTag, to);
  }
};

/// In float64, which holds the sum of any tensor's codes exactly.
struct WordSum : Plus {
  using Element = uint16_t;
  static constexpr hn::ScalableTag<double> kTag{};
  static constexpr size_t kStep = hn::MaxLanes(kTag);
  using V = hn::Vec<hn::ScalableTag<double>>;

  int32_t flip;
  double offsets;
  float scale;
  CodeEncoder encoder;

  HWY_INLINE explicit WordSum(const FoldBlock& block)
      : flip(block.input_format.flip),
        offsets(block.input_format.offset() *
                static_cast<double>(block.rows.count * block.columns.count)),
        scale(block.scale),
        encoder(block.output_format) {}
  static HWY_INLINE V identity() { return hn::Zero(kTag); }
  static HWY_INLINE V across(V v) { return hn::SumOfLanes(kTag, v); }
  template <class Lanes>
  HWY_INLINE V load(Lanes lanes, const uint16_t* from) const {
    const hn::Rebind<int32_t, hn::ScalableTag<double>> ints;
    const auto codes = lanes.load(hn::Rebind<uint16_t, hn::ScalableTag<double>>(), from);
    return hn::PromoteTo(kTag, hn::Xor(hn::PromoteTo(ints, codes), hn::Set(ints, flip)));
  }
  template <class Lanes>
  HWY_INLINE void store(V sum, Lanes lanes, uint16_t* to) const {
    const auto half =
        hn::DemoteTo(hn::Half<hn::ScalableTag<float>>(), hn::Sub(sum, hn::Set(kTag, offsets)));
    Part part{kStep};
    if constexpr (std::is_same_v<Lanes, Part>) part = lanes;
    encoder.store(hn::Mul(hn::Combine(kF32, half, half), splat(scale)), part, to);
  }
};

/// The codes are flipped into the order of int16.
struct WordMax : PlainFold<int16_t, FoldKind::Max> {
  V flip;

  HWY_INLINE explicit WordMax(const FoldBlock& block)
      : PlainFold(block),
        flip(hn::Set(kTag, static_cast<int16_t>(block.input_format.flip ^ 0x8000))) {}
  template <class Lanes>
  HWY_INLINE V load(Lanes lanes, const int16_t* from) const {
    return hn::Xor(lanes.load(kTag, from), flip);
  }
  template <class Lanes>
  HWY_INLINE void store(V extreme, Lanes lanes, int16_t* to) const {
    lanes.store(hn::Xor(extreme, flip), kTag, to);
  }
};

/// `kVectors` vectors of channels, starting at `channel`, of every pixel.
template <class Fold, size_t kVectors, class Lanes>
HWY_NOINLINE void fold_channels(const FoldBlock& given, size_t channel, Lanes lanes) {
  using V = typename Fold::V;
  const FoldBlock block = given;
  const Fold fold(block);
  const size_t run = block_of_sum(block.columns.count);
  const auto* window = static_cast<const typename Fold::Element*>(block.input) + channel;
  auto* to = static_cast<typename Fold::Element*>(block.output) + channel;
  for (size_t pixel = 0; pixel < block.pixels; ++pixel) {
    V totals[kVectors];
    LAMINA_UNROLL
    for (V& total : totals) total = fold.identity();
    for (size_t row = 0; row < block.rows.count; ++row) {
      const auto* tap = window + pixel * block.input_step + row * block.rows.step;
      for (size_t column = 0; column < block.columns.count;) {
        V partials[kVectors];
        LAMINA_UNROLL
        for (V& partial : partials) partial = fold.identity();
        for (const size_t end = HWY_MIN(column + run, block.columns.count); column < end;
             ++column, tap += block.columns.step) {
          LAMINA_UNROLL
          for (size_t v = 0; v < kVectors; ++v) {
            partials[v] = fold(partials[v], fold.load(lanes, tap + v * Fold::kStep));
          }
        }
        LAMINA_UNROLL
        for (size_t v = 0; v < kVectors; ++v) totals[v] = fold(totals[v], partials[v]);
      }
    }
    LAMINA_UNROLL
    for (size_t v = 0; v < kVectors; ++v) {
      fold.store(totals[v], lanes, to + pixel * block.output_step + v * Fold::kStep);
    }
  }
}

/// The usual pooling windows are so small that loops over them would cost more than the work.
template <class Fold, size_t kSide>
HWY_NOINLINE void fold_squares(const FoldBlock& given) {
  const FoldBlock block = given;
  const Fold fold(block);
  for (size_t pixel = 0; pixel < block.pixels; ++pixel) {
    const auto* window =
        static_cast<const typename Fold::Element*>(block.input) + pixel * block.input_step;
    auto* to = static_cast<typename Fold::Element*>(block.output) + pixel * block.output_step;
    for_overlapping<Fold::kStep>(block.channels, [&](size_t channel) LAMINA_INLINE_LAMBDA {
      auto total = fold.load(Whole{}, window + channel);
      LAMINA_UNROLL
      for (size_t tap = 1; tap < kSide * kSide; ++tap) {
        const size_t offset = tap / kSide * block.rows.step + tap % kSide * block.columns.step;
        total = fold(total, fold.load(Whole{}, window + channel + offset));
      }
      fold.store(total, Whole{}, to + channel);
    });
  }
}

template <class Fold>
HWY_INLINE typename Fold::V fold_run(const Fold& fold, const typename Fold::Element* run,
                                     size_t count) {
  return fold_vectors<Fold::kStep>(count, fold.identity(), fold,
                                   [&](size_t i, auto lanes)
                                       LAMINA_INLINE_LAMBDA { return fold.load(lanes, run + i); });
}

/// One instruction sums eight bytes. Each sum has two lanes, of which the upper stays zero.
HWY_INLINE Ints fold_run(const ByteSum& fold, const uint8_t* run, size_t count) {
  constexpr hn::ScalableTag<uint8_t> kBytes;
  const auto flip = hn::Set(kBytes, static_cast<uint8_t>(hn::GetLane(fold.flip)));
  Ints total = fold.identity();
  for_vectors<hn::MaxLanes(kBytes)>(count, [&](size_t i, auto lanes) LAMINA_INLINE_LAMBDA {
    const auto bytes = lanes.or_else(hn::Xor(lanes.load(kBytes, run + i), flip), hn::Zero(kBytes));
    total = hn::Add(total, hn::BitCast(kI32, hn::SumsOf8(bytes)));
  });
  return total;
}

/// Each row of a window is a run of adjacent elements.
template <class Fold>
HWY_NOINLINE void fold_runs(const FoldBlock& given) {
  const FoldBlock block = given;
  const Fold fold(block);
  for (size_t pixel = 0; pixel < block.pixels; ++pixel) {
    const auto* window =
        static_cast<const typename Fold::Element*>(block.input) + pixel * block.input_step;
    auto total = fold.identity();
    for (size_t row = 0; row < block.rows.count; ++row) {
      total = fold(total, fold_run(fold, window + row * block.rows.step, block.columns.count));
    }
    fold.store(fold.across(total), Part{1},
               static_cast<typename Fold::Element*>(block.output) + pixel * block.output_step);
  }
}

/// Each window is a long run of cells with fewer channels than a vector has lanes. As many cells as
/// there are lanes fill one whole vector for each channel, so the run is first folded to that many.
template <class Fold>
HWY_NOINLINE void fold_narrow(const FoldBlock& given) {
  using V = typename Fold::V;
  constexpr size_t kStep = Fold::kStep;
  constexpr hn::DFromV<V> kTag;
  const FoldBlock block = given;
  const Fold fold(block);
  const size_t period = kStep * block.channels;
  const size_t periods = block.columns.count / kStep;
  const size_t run = block_of_sum(periods);
  for (size_t pixel = 0; pixel < block.pixels; ++pixel) {
    const auto* window =
        static_cast<const typename Fold::Element*>(block.input) + pixel * block.input_step;
    HWY_ALIGN hn::TFromV<V> cells[kStep * kStep];
    for (size_t i = 0; i <= period; i += kStep) hn::Store(fold.identity(), kTag, cells + i);
    for (size_t first = 0; first < periods; first += run) {
      for (size_t i = 0; i < period; i += kStep) {
        V partial = fold.identity();
        for (size_t next = first; next < HWY_MIN(first + run, periods); ++next) {
          partial = fold(partial, fold.load(Whole{}, window + next * period + i));
        }
        hn::Store(fold(hn::Load(kTag, cells + i), partial), kTag, cells + i);
      }
    }
    const Part channels{block.channels};
    V total = fold.identity();
    for (size_t i = 0; i < period; i += block.channels)
      total = fold(total, hn::LoadU(kTag, cells + i));
    for (size_t cell = periods * kStep; cell < block.columns.count; ++cell) {
      total = fold(total, fold.load(channels, window + cell * block.channels));
    }
    fold.store(total, channels,
               static_cast<typename Fold::Element*>(block.output) + pixel * block.output_step);
  }
}

/// Each window is a column of wide cells. A few cells at a time are read from end to end, since
/// narrow strips of them would defeat the processor's prefetching.
template <class Fold>
HWY_NOINLINE void fold_wide(const FoldBlock& given) {
  constexpr size_t kStep = Fold::kStep;
  constexpr size_t kVectors = 64;
  constexpr size_t kCells = 8;
  const FoldBlock block = given;
  const Fold fold(block);
  for (size_t pixel = 0; pixel < block.pixels; ++pixel) {
    const auto* window =
        static_cast<const typename Fold::Element*>(block.input) + pixel * block.input_step;
    auto* to = static_cast<typename Fold::Element*>(block.output) + pixel * block.output_step;
    for (size_t first = 0; first < block.channels; first += kVectors * kStep) {
      const size_t vectors = HWY_MIN(kVectors, (block.channels - first + kStep - 1) / kStep);
      // The last vector overlaps the one before.
      const auto channel = [&](size_t v) {
        return HWY_MIN(first + v * kStep, block.channels - kStep);
      };
      typename Fold::V totals[kVectors];
      for (size_t v = 0; v < vectors; ++v) totals[v] = fold.identity();
      for (size_t cell = 0; cell < block.columns.count; cell += kCells) {
        const size_t cells = HWY_MIN(kCells, block.columns.count - cell);
        for (size_t v = 0; v < vectors; ++v) {
          const auto* tap = window + cell * block.columns.step + channel(v);
          auto partial = fold.load(Whole{}, tap);
          for (size_t i = 1; i < cells; ++i)
            partial = fold(partial, fold.load(Whole{}, tap + i * block.columns.step));
          totals[v] = fold(totals[v], partial);
        }
      }
      for (size_t v = 0; v < vectors; ++v) fold.store(totals[v], Whole{}, to + channel(v));
    }
  }
}

/// `kIsCommon` adds the cases that only pooling needs.
template <class Fold, bool kIsCommon = true>
void fold(const FoldBlock& block) {
  constexpr size_t kStep = Fold::kStep;
  const bool is_run = block.rows.count == 1 && block.columns.step == block.channels;
  if (block.channels == 1 && block.columns.step == 1 && (is_run || block.columns.count >= kStep)) {
    return fold_runs<Fold>(block);
  }
  if (block.channels < kStep) {
    if (is_run && block.columns.count >= 4 * kStep) return fold_narrow<Fold>(block);
    return fold_channels<Fold, 1>(block, 0, Part{block.channels});
  }
  if constexpr (kIsCommon) {
    if (block.rows.count == 2 && block.columns.count == 2) return fold_squares<Fold, 2>(block);
    if (block.rows.count == 3 && block.columns.count == 3) return fold_squares<Fold, 3>(block);
  }
  constexpr size_t kWideBytes = 2048;
  constexpr size_t kTall = 64;
  if (block.rows.count == 1 && block.columns.count >= kTall &&
      block.channels * sizeof(typename Fold::Element) >= kWideBytes) {
    return fold_wide<Fold>(block);
  }
  size_t channel = 0;
  for (; channel + 4 * kStep <= block.channels; channel += 4 * kStep) {
    fold_channels<Fold, 4>(block, channel, Whole{});
  }
  if constexpr (kIsCommon) {
    if (channel + 2 * kStep <= block.channels) {
      fold_channels<Fold, 2>(block, channel, Whole{});
      channel += 2 * kStep;
    }
  }
  for (; channel < block.channels; channel += kStep) {
    fold_channels<Fold, 1>(block, HWY_MIN(channel, block.channels - kStep), Whole{});
  }
}

/// Sums `kWidth` channels at a time in 16 bits, for as many cells as cannot overflow them.
template <size_t kWidth>
HWY_NOINLINE void sum_byte_columns(const FoldBlock& given) {
  constexpr size_t kMostCells = 256;
  constexpr hn::FixedTag<uint8_t, kWidth> kBytes;
  constexpr hn::FixedTag<uint16_t, kWidth / 2> kWords;
  const FoldBlock block = given;
  const ByteSum fold(block);
  const auto flip = hn::Set(kBytes, static_cast<uint8_t>(block.input_format.flip));
  const auto sum = [&](const uint8_t* window, uint8_t* to) LAMINA_INLINE_LAMBDA {
    HWY_ALIGN int32_t totals[kWidth] = {};
    for (size_t first = 0; first < block.columns.count; first += kMostCells) {
      // The even bytes' sums are what the odd ones leave of the words' own, which wrap.
      auto words = hn::Zero(kWords);
      auto odd = words;
      for (size_t i = first; i < HWY_MIN(first + kMostCells, block.columns.count); ++i) {
        const auto pairs =
            hn::BitCast(kWords, hn::Xor(hn::LoadU(kBytes, window + i * block.columns.step), flip));
        words = hn::Add(words, pairs);
        odd = hn::Add(odd, hn::ShiftRight<8>(pairs));
      }
      HWY_ALIGN uint16_t sums[kWidth];
      hn::StoreInterleaved2(hn::Sub(words, hn::ShiftLeft<8>(odd)), odd, kWords, sums);
      for (size_t i = 0; i < kWidth; i += kLanes) {
        const Ints more = hn::PromoteTo(kI32, hn::Load(kNarrow<uint16_t>, sums + i));
        hn::Store(hn::Add(hn::Load(kI32, totals + i), more), kI32, totals + i);
      }
    }
    for (size_t i = 0; i < kWidth; i += kLanes)
      fold.store(hn::Load(kI32, totals + i), Whole{}, to + i);
  };
  for (size_t pixel = 0; pixel < block.pixels; ++pixel) {
    for_overlapping<kWidth>(block.channels, [&](size_t channel) LAMINA_INLINE_LAMBDA {
      sum(static_cast<const uint8_t*>(block.input) + pixel * block.input_step + channel,
          static_cast<uint8_t*>(block.output) + pixel * block.output_step + channel);
    });
  }
}

void sum_bytes(const FoldBlock& block) {
  constexpr size_t kManyCells = 16;
  const bool is_tall = block.rows.count == 1 && block.columns.count >= kManyCells;
  if (is_tall && block.channels >= sizeof(Ints)) return sum_byte_columns<sizeof(Ints)>(block);
  if (is_tall && block.channels >= 2 * kLanes) return sum_byte_columns<2 * kLanes>(block);
  fold<ByteSum>(block);
}

/// Flipping every bit reverses the order.
template <FoldKernel kMaximum>
void code_minimum(const FoldBlock& block) {
  FoldBlock reversed = block;
  reversed.input_format.flip ^= 0xFFFF;
  kMaximum(reversed);
}

template <class T>
FoldKernel plain_fold(FoldKind kind) {
  using enum FoldKind;
  if (kind == Max) return fold<PlainFold<T, Max>, false>;
  if (kind == Min) return fold<PlainFold<T, Min>, false>;
  return kind == Sum ? fold<PlainFold<T, Sum>, false> : fold<PlainFold<T, Product>, false>;
}

FoldKernel float_fold(FoldKind kind) {
  using enum FoldKind;
  if (kind == Max) return fold<FloatExtreme<true>>;
  if (kind == Min) return fold<FloatExtreme<false>, false>;
  return kind == Sum ? fold<FloatSum> : fold<PlainFold<float, Product>, false>;
}

template <class Max>
FoldKernel code_fold(FoldKind kind, FoldKernel sum) {
  if (kind == FoldKind::Sum) return sum;
  return kind == FoldKind::Max ? fold<Max> : code_minimum<fold<Max>>;
}

}  // namespace

FoldKernel fold_kernel(FoldKind kind, DataType type) {
  if (type == DataType::Float32) return float_fold(kind);
  if (type == DataType::Float64) return plain_fold<double>(kind);
  if (type == DataType::Int32) return plain_fold<int32_t>(kind);
  if (type == DataType::Int64) return plain_fold<int64_t>(kind);
  return size_of(type) == 1 ? code_fold<ByteMax>(kind, sum_bytes)
                            : code_fold<WordMax>(kind, fold<WordSum>);
}

}  // namespace lamina::cpu::HWY_NAMESPACE::simd
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lamina::cpu {

FoldKernel fold_kernel(InstructionSet set, FoldKind kind, DataType type) {
  return LAMINA_FOR_TARGET(set, simd::fold_kernel)(kind, type);
}

}  // namespace lamina::cpu
#endif
