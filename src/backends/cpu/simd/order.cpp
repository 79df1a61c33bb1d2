#include "cpu/simd/order.h"

#include <bit>
#include <cstring>
#include <limits>
#include <type_traits>
#include <utility>

#include "cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/simd/order.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "cpu/simd/lanes-inl.h"
#include "cpu/simd/mask_bits-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lamina::cpu::HWY_NAMESPACE::simd {
namespace {

template <class Key>
using KeyTag = hn::ScalableTag<Key>;
template <class Key>
constexpr size_t kKeyLanes = hn::MaxLanes(KeyTag<Key>());

template <class Key, class Stored, bool kIsFloat>
void make_keys_from(const KeyFormat& format, const std::byte* from, size_t step, size_t rows,
                    size_t count, Key* keys) {
  const KeyTag<Key> d;
  const hn::Rebind<Stored, KeyTag<Key>> stored;
  const hn::Repartition<uint8_t, decltype(stored)> bytes;
  const auto flip = hn::Set(d, static_cast<Key>(format.flip));
  const auto infinity = hn::Set(d, static_cast<Key>(format.infinity));
  const auto magnitude_bits = hn::Set(d, std::numeric_limits<Stored>::max());
  const auto greatest = hn::Set(d, std::numeric_limits<Key>::max());
  const auto write = [&](auto loaded) LAMINA_INLINE_LAMBDA {
    hn::Vec<KeyTag<Key>> key;
    if constexpr (sizeof(Stored) == sizeof(Key)) {
      key = hn::BitCast(d, loaded);
    } else {
      key = hn::PromoteTo(d, hn::BitCast(stored, loaded));
    }
    if constexpr (kIsFloat) {
      const auto magnitude = hn::And(key, magnitude_bits);
      const auto sign = hn::BroadcastSignBit(key);
      key = hn::IfThenElse(hn::Gt(magnitude, infinity), greatest,
                           hn::Sub(hn::Xor(magnitude, sign), sign));
    }
    hn::StoreU(hn::Xor(key, flip), d, keys);
    keys += kKeyLanes<Key>;
  };
  for (size_t row = 0; row < rows; ++row) {
    const auto* const elements = reinterpret_cast<const uint8_t*>(from + row * step);
    for_vectors<kKeyLanes<Key> * sizeof(Stored)>(
        count * sizeof(Stored), [&](size_t first, auto lanes) LAMINA_INLINE_LAMBDA {
          write(lanes.load(bytes, elements + first));
        });
  }
}

template <class Key>
void make_keys(const KeyFormat& format, const std::byte* from, size_t step, size_t rows,
               size_t count, Key* keys) {
  const bool is_float = format.infinity != 0;
  auto make = is_float ? make_keys_from<Key, Key, true> : make_keys_from<Key, Key, false>;
  if constexpr (sizeof(Key) == 4) {
    if (format.bytes == 1) make = make_keys_from<Key, int8_t, false>;
    if (format.bytes == 2)
      make = is_float ? make_keys_from<Key, int16_t, true> : make_keys_from<Key, int16_t, false>;
  }
  make(format, from, step, rows, count, keys);
}

/// Each lane keeps its column's best `kKept` in order, and inserts each row among them.
template <size_t kKept, class Key>
void keep_best(const Key* keys, size_t length, Key* places) {
  const KeyTag<Key> d;
  hn::Vec<KeyTag<Key>> best[kKept];
  hn::Vec<KeyTag<Key>> rows[kKept];
  LAMINA_UNROLL
  for (size_t i = 0; i < kKept; ++i) best[i] = rows[i] = hn::Zero(d);
  auto here = hn::Zero(d);
  const auto insert = [&](size_t row, size_t filled) LAMINA_INLINE_LAMBDA {
    const auto key = hn::LoadU(d, keys + row * kKeyLanes<Key>);
    const auto beats = [&](size_t i) LAMINA_INLINE_LAMBDA {
      return i < filled ? hn::Gt(key, best[i]) : hn::Eq(key, key);
    };
    auto moves = beats(kKept - 1);
    LAMINA_UNROLL
    for (size_t i = kKept - 1; i > 0; --i) {
      const auto above_moves = beats(i - 1);
      best[i] = hn::IfThenElse(above_moves, best[i - 1], hn::IfThenElse(moves, key, best[i]));
      rows[i] = hn::IfThenElse(above_moves, rows[i - 1], hn::IfThenElse(moves, here, rows[i]));
      moves = above_moves;
    }
    best[0] = hn::IfThenElse(moves, key, best[0]);
    rows[0] = hn::IfThenElse(moves, here, rows[0]);
    here = hn::Add(here, hn::Set(d, 1));
  };
  size_t row = 0;
  for (; row < HWY_MIN(kKept, length); ++row) insert(row, row);
  for (; row < length; ++row) insert(row, kKept);
  LAMINA_UNROLL
  for (size_t i = 0; i < kKept; ++i) hn::StoreU(rows[i], d, places + i * kKeyLanes<Key>);
}

template <class Key>
void rank_columns(const Key* keys, size_t length, size_t k, Key* places) {
  if (k == 1) return keep_best<1>(keys, length, places);
  if (k == 2) return keep_best<2>(keys, length, places);
  if (k <= 4) return keep_best<4>(keys, length, places);
  keep_best<kMostRankedInColumns>(keys, length, places);
}

/// Finds a line's first `k` keys with few branches that depend on them. A threshold leaves a few
/// more than `k` candidates, and only those are sorted.
template <class Key>
class LineRanker {
 public:
  HWY_INLINE LineRanker(const LineArrays<Key>& arrays, size_t count, size_t k)
      : arrays_(arrays), count_(count), k_(k), enough_(k + k / 8 + 2) {}

  HWY_INLINE const uint32_t* rank() {
    const size_t groups = (3 * k_ + 2 * kStep - 1) / kStep * kStep;
    if (count_ >= 3 * groups && count_ > kFew) {
      // If `k` groups' maxima reach a threshold, so do at least `k` keys.
      find_maxima(groups);
      keep_from<true>(threshold(arrays_.spare_keys, groups));
      if (count_ > 2 * enough_ + kFew) keep_from<false>(threshold(arrays_.keys, count_));
    } else if (count_ > 2 * enough_ + kFew) {
      keep_from<true>(threshold(arrays_.keys, count_));
    } else {
      for (size_t i = 0; i < count_; i += kLanes)
        hn::StoreU(hn::Iota(kPlaces, static_cast<uint32_t>(i)), kPlaces, arrays_.places + i);
    }
    return count_ <= kMostCounted ? sort_by_counting() : sort_by_digits();
  }

 private:
  using Unsigned = std::make_unsigned_t<Key>;
  using Keys = hn::Vec<KeyTag<Key>>;
  static constexpr KeyTag<Key> kTag{};
  static constexpr hn::ScalableTag<uint32_t> kPlaces{};
  static constexpr size_t kStep = kKeyLanes<Key>;
  /// Sorting so many costs no more than finding a threshold.
  static constexpr size_t kFew = 3 * kStep;
  /// Where comparing all pairs starts to take longer than four passes by digit.
  static constexpr size_t kMostCounted = 16 * kStep;

  static HWY_INLINE Keys load(const Key* keys) { return hn::LoadU(kTag, keys); }

  /// Adds one to the lanes of `counts` in `mask`.
  static HWY_INLINE Keys counted(Keys counts, hn::Mask<KeyTag<Key>> mask) {
    return hn::Sub(counts, hn::VecFromMask(kTag, mask));
  }

  /// A group is every `groups`th key, so that sorted lines spread their best over all groups.
  HWY_INLINE void find_maxima(size_t groups) {
    for (size_t first = 0; first < groups; first += kStep) {
      Keys greatest = load(arrays_.keys + first);
      for (size_t i = first + groups; i + kStep <= count_; i += groups)
        greatest = hn::Max(greatest, load(arrays_.keys + i));
      hn::StoreU(greatest, kTag, arrays_.spare_keys + first);
    }
  }

  /// A value that at least `k` keys reach, and few more unless they are equal. It is found by
  /// bisection.
  Key threshold(Key* keys, size_t count) const {
    Keys least = load(keys + count - kStep);
    Keys greatest = least;
    for (size_t i = 0; i + kStep < count; i += kStep) {
      least = hn::Min(least, load(keys + i));
      greatest = hn::Max(greatest, load(keys + i));
    }
    Key low = hn::GetLane(hn::MinOfLanes(kTag, least));
    Key high = hn::GetLane(hn::MaxOfLanes(kTag, greatest));
    hn::StoreU(hn::Set(kTag, low), kTag, keys + count);
    while (low < high) {
      const Unsigned half = (static_cast<Unsigned>(high) - static_cast<Unsigned>(low)) / 2;
      const Key middle = low + static_cast<Key>(half);
      Keys counts = hn::Zero(kTag);
      for (size_t i = 0; i < count; i += kStep)
        counts = counted(counts, hn::Gt(load(keys + i), hn::Set(kTag, middle)));
      const auto above = static_cast<size_t>(hn::GetLane(hn::SumOfLanes(kTag, counts)));
      if (above - k_ <= enough_ - k_) return middle + 1;
      low = above >= k_ ? middle + 1 : low;
      high = above >= k_ ? high : middle;
    }
    return low;
  }

  /// Drops the keys below `least`, and keeps the others' order.
  template <bool kIsWholeLine>
  HWY_INLINE void keep_from(Key least) {
    Key* const keys = arrays_.keys;
    uint32_t* const places = arrays_.places;
    size_t kept = 0;
    bool has_enough = false;
    for (size_t first = 0; first < count_; first += kWordBits) {
      uint64_t bits = ~mask_bits(kTag, [&](size_t i) LAMINA_INLINE_LAMBDA {
        return hn::Lt(load(keys + first + i), hn::Set(kTag, least));
      });
      if (count_ - first < kWordBits) bits &= (uint64_t{1} << (count_ - first)) - 1;
      for (; bits != 0; bits &= bits - 1, ++kept) {
        const size_t i = first + std::countr_zero(bits);
        keys[kept] = keys[i];
        places[kept] = kIsWholeLine ? static_cast<uint32_t>(i) : places[i];
      }
      if (kept < k_ || has_enough) continue;
      // From here on, a key that only equals the threshold would lose to all of those.
      if (least == std::numeric_limits<Key>::max()) break;
      has_enough = true;
      ++least;
    }
    count_ = kept;
  }

  /// A key's rank is the number of those that come before it.
  HWY_INLINE const uint32_t* sort_by_counting() {
    const Key* const keys = arrays_.keys;
    for (size_t first = 0; first < count_; first += kStep) {
      const size_t end = HWY_MIN(first + kStep, count_);
      const Keys own = load(keys + first);
      Keys beaten = hn::Zero(kTag);
      for (size_t i = 0; i < first; ++i)
        beaten = counted(beaten, hn::Lt(hn::Set(kTag, keys[i]), own));
      Keys ranks = hn::Sub(hn::Set(kTag, static_cast<Key>(first)), beaten);
      for (size_t i = first; i < count_; ++i)
        ranks = counted(ranks, hn::Gt(hn::Set(kTag, keys[i]), own));
      Keys lanes_after = hn::Iota(kTag, 0);
      for (size_t i = first; i + 1 < end; ++i) {
        ranks = counted(ranks, hn::And(hn::Eq(hn::Set(kTag, keys[i]), own),
                                       hn::Gt(lanes_after, hn::Zero(kTag))));
        lanes_after = hn::Sub(lanes_after, hn::Set(kTag, 1));
      }
      Key listed[kStep];
      hn::StoreU(ranks, kTag, listed);
      for (size_t i = first; i < end; ++i)
        arrays_.spare_places[listed[i - first]] = arrays_.places[i];
    }
    return arrays_.spare_places;
  }

  /// A radix sort of each key's distance from the greatest, over just the bits that vary.
  const uint32_t* sort_by_digits() const {
    constexpr unsigned kWidestDigit = 11;
    LineArrays<Key> arrays = arrays_;
    const size_t count = count_;
    Key low = arrays.keys[0];
    Key high = low;
    Unsigned varying = 0;
    for (size_t i = 1; i < count; ++i) {
      low = HWY_MIN(low, arrays.keys[i]);
      high = HWY_MAX(high, arrays.keys[i]);
      varying |= static_cast<Unsigned>(arrays.keys[i] ^ arrays.keys[0]);
    }
    if (varying == 0) return arrays.places;
    const auto distance = [high](Key key) {
      return static_cast<Unsigned>(static_cast<Unsigned>(high) - static_cast<Unsigned>(key));
    };
    const auto lowest = static_cast<unsigned>(std::countr_zero(varying));
    const auto bits = static_cast<unsigned>(std::bit_width(distance(low))) - lowest;
    const unsigned widest = count >> kWidestDigit != 0 ? kWidestDigit : 8;
    const unsigned passes = (bits + widest - 1) / widest;
    const unsigned width = (bits + passes - 1) / passes;
    const size_t digits = size_t{1} << width;
    uint32_t starts[size_t{1} << kWidestDigit];
    for (unsigned shift = lowest; shift < lowest + bits; shift += width) {
      const auto digit = [=](Key key) { return (distance(key) >> shift) & (digits - 1); };
      std::memset(starts, 0, digits * sizeof starts[0]);
      for (size_t i = 0; i < count; ++i) ++starts[digit(arrays.keys[i])];
      uint32_t total = 0;
      for (size_t i = 0; i < digits; ++i) starts[i] = std::exchange(total, total + starts[i]);
      for (size_t i = 0; i < count; ++i) {
        const Key key = arrays.keys[i];
        const uint32_t to = starts[digit(key)]++;
        arrays.spare_keys[to] = key;
        arrays.spare_places[to] = arrays.places[i];
      }
      std::swap(arrays.keys, arrays.spare_keys);
      std::swap(arrays.places, arrays.spare_places);
    }
    return arrays.places;
  }

  LineArrays<Key> arrays_;
  /// Of the candidates that are left.
  size_t count_;
  size_t k_;
  /// A threshold that leaves no more than this is good enough.
  size_t enough_;
};

template <class Key>
const uint32_t* rank_line(const LineArrays<Key>& arrays, size_t count, size_t k) {
  return LineRanker<Key>(arrays, count, k).rank();
}

}  // namespace

template <class Key>
const OrderKernels<Key>& order_kernels() {
  static constexpr OrderKernels<Key> kKernels{kKeyLanes<Key>, make_keys<Key>, rank_columns<Key>,
                                              rank_line<Key>};
  return kKernels;
}

}  // namespace lamina::cpu::HWY_NAMESPACE::simd
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lamina::cpu {

template <>
const OrderKernels<int32_t>& order_kernels(InstructionSet set) {
  return LAMINA_FOR_TARGET(set, simd::order_kernels<int32_t>)();
}

template <>
const OrderKernels<int64_t>& order_kernels(InstructionSet set) {
  return LAMINA_FOR_TARGET(set, simd::order_kernels<int64_t>)();
}

}  // namespace lamina::cpu
#endif
