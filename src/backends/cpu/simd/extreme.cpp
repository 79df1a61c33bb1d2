#include "cpu/simd/extreme.h"

#include <cmath>
#include <functional>

#include "cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/simd/extreme.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "cpu/simd/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lamina::cpu::HWY_NAMESPACE::simd {
namespace {

// Elements are read as ranks: integers that are greater where the element is more extreme.

struct FloatRanks {
  using Element = float;
  Ints reversal;

  template <class Lanes>
  HWY_INLINE Ints load(Lanes lanes, const float* from) const {
    const Floats values = lanes.load(kF32, from);
    const Ints size = hn::BitCast(kI32, hn::Abs(values));
    const Ints sign = hn::Xor(hn::BroadcastSignBit(hn::BitCast(kI32, values)), reversal);
    // A NaN is the extreme in both directions.
    return hn::IfThenElse(hn::RebindMask(kI32, hn::IsNaN(values)), hn::Set(kI32, INT32_MAX),
                          hn::Sub(hn::Xor(size, sign), sign));
  }
};

template <class T>
struct IntegerRanks {
  using Element = T;
  Ints reversal;

  template <class Lanes>
  HWY_INLINE Ints load(Lanes lanes, const T* from) const {
    if constexpr (sizeof(T) < 4) {
      return hn::Xor(hn::PromoteTo(kI32, lanes.load(kNarrow<T>, from)), reversal);
    } else {
      return hn::Xor(lanes.load(kI32, from), reversal);
    }
  }
};

struct FlagRanks {
  using Element = uint8_t;
  Ints reversal;

  template <class Lanes>
  HWY_INLINE Ints load(Lanes lanes, const uint8_t* from) const {
    const Ints bytes = hn::PromoteTo(kI32, lanes.load(kNarrowU8, from));
    return hn::Xor(hn::Min(bytes, hn::Set(kI32, 1)), reversal);
  }
};

/// The best rank in each lane, and its key. Of equal ranks, the one with the greatest key wins.
struct Leaders {
  Ints ranks;
  Ints keys;

  HWY_INLINE Leaders() : ranks(hn::Set(kI32, INT32_MIN)), keys(ranks) {}

  HWY_INLINE void offer(Ints new_ranks, Ints new_keys) {
    const Ints least = hn::Set(kI32, INT32_MIN);
    keys = hn::Max(hn::IfThenElse(hn::Lt(ranks, new_ranks), least, keys),
                   hn::IfThenElse(hn::Lt(new_ranks, ranks), least, new_keys));
    ranks = hn::Max(ranks, new_ranks);
  }
};

/// An index is its own key if the last of equals wins. Otherwise `key_flip` complements it.
template <class Ranks>
HWY_INLINE void find_in(const SearchedLines lines, const Ranks ranks, const Ints key_flip,
                        int32_t* indices) {
  const auto* data = static_cast<const typename Ranks::Element*>(lines.data);
  const Ints least = hn::Set(kI32, INT32_MIN);
  const auto index = [](size_t i)
                         LAMINA_INLINE_LAMBDA { return hn::Set(kI32, static_cast<int32_t>(i)); };
  if (lines.step > 1) {
    return for_vectors(lines.count, [&](size_t column, auto lanes) LAMINA_INLINE_LAMBDA {
      Leaders leaders;
      for (size_t i = 0; i < lines.length; ++i) {
        leaders.offer(ranks.load(lanes, data + i * lines.step + column),
                      hn::Xor(index(i), key_flip));
      }
      lanes.store(hn::Xor(leaders.keys, key_flip), kI32, indices + column);
    });
  }
  const Ints lane = hn::Iota(kI32, 0);
  for (size_t row = 0; row < lines.count; ++row, data += lines.length) {
    Leaders leaders;
    const auto offer = [&](size_t i, auto lanes) LAMINA_INLINE_LAMBDA {
      leaders.offer(lanes.or_else(ranks.load(lanes, data + i), least),
                    lanes.or_else(hn::Xor(hn::Add(index(i), lane), key_flip), least));
    };
    if (lines.length < kLanes) {
      offer(0, Part{lines.length});
    } else {
      for_overlapping<kLanes>(lines.length,
                              [&](size_t i) LAMINA_INLINE_LAMBDA { offer(i, Whole{}); });
    }
    const auto is_best = hn::Eq(leaders.ranks, hn::MaxOfLanes(kI32, leaders.ranks));
    const Ints key = hn::MaxOfLanes(kI32, hn::IfThenElse(is_best, leaders.keys, least));
    indices[row] = hn::GetLane(hn::Xor(key, key_flip));
  }
}

/// For 64-bit elements, whose ranks are too wide for the lanes of an index.
template <class T, class Trails>
void find_one_by_one(const SearchedLines lines, Trails trails, bool last_wins, int32_t* indices) {
  for (size_t line = 0; line < lines.count; ++line) {
    const T* data =
        static_cast<const T*>(lines.data) + (lines.step == 1 ? line * lines.length : line);
    T best = *data;
    size_t leader = 0;
    for (size_t i = 1; i < lines.length; ++i) {
      const T value = data[i * lines.step];
      if (HWY_LIKELY(trails(value, best))) continue;
      // A NaN is the extreme in both directions.
      const bool ties = value == best || (std::isnan(value) && std::isnan(best));
      if (ties ? !last_wins : std::isnan(best)) continue;
      best = value;
      leader = i;
    }
    indices[line] = static_cast<int32_t>(leader);
  }
}

template <class T>
void find_in_wide(const SearchedLines& lines, const ArgMinMax& layer, int32_t* indices) {
  if (layer.function == Extreme::Max) {
    return find_one_by_one<T>(lines, std::less<>(), layer.last_index, indices);
  }
  find_one_by_one<T>(lines, std::greater<>(), layer.last_index, indices);
}

}  // namespace

void find_extremes(const SearchedLines& lines, const ArgMinMax& layer, int32_t* indices) {
  const int32_t reversal = layer.function == Extreme::Min ? -1 : 0;
  const Ints key_flip = hn::Set(kI32, layer.last_index ? 0 : -1);
  if (lines.type == DataType::Float32) {
    find_in(lines, FloatRanks{hn::Set(kI32, reversal)}, key_flip, indices);
  } else if (lines.type == DataType::Int32) {
    find_in(lines, IntegerRanks<int32_t>{hn::Set(kI32, reversal)}, key_flip, indices);
  } else if (lines.type == DataType::Float64) {
    find_in_wide<double>(lines, layer, indices);
  } else if (lines.type == DataType::Int64) {
    find_in_wide<int64_t>(lines, layer, indices);
  } else if (lines.type == DataType::Bool) {
    find_in(lines, FlagRanks{hn::Set(kI32, reversal)}, key_flip, indices);
  } else if (size_of(lines.type) == 2) {
    const int32_t flip = lines.type == DataType::Int16 ? 0x8000 : 0;
    find_in(lines, IntegerRanks<uint16_t>{hn::Set(kI32, reversal ^ flip)}, key_flip, indices);
  } else {
    const int32_t flip = lines.type == DataType::Int8 ? 0x80 : 0;
    find_in(lines, IntegerRanks<uint8_t>{hn::Set(kI32, reversal ^ flip)}, key_flip, indices);
  }
}

void find_buckets(std::span<const float> values, std::span<const float> boundaries,
                  int32_t* buckets) {
  // Up to here, comparing with every boundary is quicker than gathering a few.
  constexpr size_t kFew = 6 * kLanes;
  for_vectors(values.size(), [&](size_t i, auto lanes) LAMINA_INLINE_LAMBDA {
    const Floats x = lanes.load(kF32, values.data() + i);
    const auto if_reached = [&](Floats boundary, size_t amount) LAMINA_INLINE_LAMBDA {
      return hn::IfThenElseZero(hn::RebindMask(kI32, hn::Le(boundary, x)),
                                hn::Set(kI32, static_cast<int32_t>(amount)));
    };
    Ints reached = hn::Zero(kI32);
    if (boundaries.size() <= kFew) {
      for (const float boundary : boundaries)
        reached = hn::Add(reached, if_reached(splat(boundary), 1));
    } else {
      for (size_t open = boundaries.size(); open > 0; open /= 2) {
        const Floats middle = hn::GatherIndex(kF32, boundaries.data() + (open - 1) / 2, reached);
        reached = hn::Add(reached, if_reached(middle, (open + 1) / 2));
      }
    }
    lanes.store(reached, kI32, buckets + i);
  });
}

}  // namespace lamina::cpu::HWY_NAMESPACE::simd
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lamina::cpu {

FindExtremes extreme_finder(InstructionSet set) {
  return LAMINA_FOR_TARGET(set, simd::find_extremes);
}

FindBuckets bucket_finder(InstructionSet set) { return LAMINA_FOR_TARGET(set, simd::find_buckets); }

}  // namespace lamina::cpu
#endif
