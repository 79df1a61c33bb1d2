#include "cpu/simd/fold.h"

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
  ByteEncoder encoder;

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

/// Each window is a run of adjacent elements.
template <class Fold>
HWY_NOINLINE void fold_runs(const FoldBlock& given) {
  const FoldBlock block = given;
  const Fold fold(block);
  for (size_t pixel = 0; pixel < block.pixels; ++pixel) {
    const auto* run =
        static_cast<const typename Fold::Element*>(block.input) + pixel * block.input_step;
    const auto total = fold_vectors<Fold::kStep>(
        block.columns.count, fold.identity(), fold,
        [&](size_t i, auto lanes) LAMINA_INLINE_LAMBDA { return fold.load(lanes, run + i); });
    fold.store(fold.across(total), Part{1},
               static_cast<typename Fold::Element*>(block.output) + pixel * block.output_step);
  }
}

template <class Fold>
void fold(const FoldBlock& block) {
  constexpr size_t kStep = Fold::kStep;
  if (block.channels == 1 && block.rows.count == 1 && block.columns.step == 1) {
    return fold_runs<Fold>(block);
  }
  if (block.channels < kStep) return fold_channels<Fold, 1>(block, 0, Part{block.channels});
  if (block.rows.count == 2 && block.columns.count == 2) return fold_squares<Fold, 2>(block);
  if (block.rows.count == 3 && block.columns.count == 3) return fold_squares<Fold, 3>(block);
  size_t channel = 0;
  for (; channel + 4 * kStep <= block.channels; channel += 4 * kStep) {
    fold_channels<Fold, 4>(block, channel, Whole{});
  }
  if (channel + 2 * kStep <= block.channels) {
    fold_channels<Fold, 2>(block, channel, Whole{});
    channel += 2 * kStep;
  }
  for (; channel < block.channels; channel += kStep) {
    fold_channels<Fold, 1>(block, HWY_MIN(channel, block.channels - kStep), Whole{});
  }
}

/// Flipping every bit reverses the order.
void byte_minimum(const FoldBlock& block) {
  FoldBlock reversed = block;
  reversed.input_format.flip ^= 0xFF;
  fold<ByteMax>(reversed);
}

}  // namespace

FoldKernel fold_kernel(FoldKind kind, bool on_bytes) {
  if (kind == FoldKind::Sum) return on_bytes ? fold<ByteSum> : fold<FloatSum>;
  if (kind == FoldKind::Max) return on_bytes ? fold<ByteMax> : fold<FloatExtreme<true>>;
  return on_bytes ? byte_minimum : fold<FloatExtreme<false>>;
}

}  // namespace lamina::cpu::HWY_NAMESPACE::simd
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lamina::cpu {

FoldKernel fold_kernel(InstructionSet set, FoldKind kind, bool on_bytes) {
  return LAMINA_FOR_TARGET(set, simd::fold_kernel)(kind, on_bytes);
}

}  // namespace lamina::cpu
#endif
