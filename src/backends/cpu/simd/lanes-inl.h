// Loops over vectors, with their tails. Included once for each target, after <hwy/highway.h>.
#if defined(LAMINA_CPU_LANES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LAMINA_CPU_LANES_INL_H
#undef LAMINA_CPU_LANES_INL_H
#else
#define LAMINA_CPU_LANES_INL_H
#endif

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "cpu/simd/code_format.h"
#include "cpu/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lamina::cpu::HWY_NAMESPACE::simd {

inline constexpr hn::ScalableTag<float> kF32;
inline constexpr hn::ScalableTag<int32_t> kI32;
inline constexpr hn::ScalableTag<double> kF64;
/// As many floats as a vector has doubles.
inline constexpr hn::Half<hn::ScalableTag<float>> kHalfF32;
/// As many elements as a vector has floats.
template <class T>
inline constexpr hn::Rebind<T, hn::ScalableTag<float>> kNarrow;
inline constexpr auto kNarrowU8 = kNarrow<uint8_t>;
inline constexpr size_t kLanes = hn::MaxLanes(kF32);

using Floats = hn::Vec<hn::ScalableTag<float>>;
using Doubles = hn::Vec<hn::ScalableTag<double>>;
using Ints = hn::Vec<hn::ScalableTag<int32_t>>;

HWY_INLINE Floats splat(float value) { return hn::Set(kF32, value); }

/// Access to all of a vector's lanes.
struct Whole {
  template <class D>
  HWY_INLINE hn::Vec<D> load(D d, const hn::TFromD<D>* from) const {
    return hn::LoadU(d, from);
  }
  template <class D>
  HWY_INLINE void store(hn::Vec<D> vector, D d, hn::TFromD<D>* to) const {
    hn::StoreU(vector, d, to);
  }
  template <class V>
  HWY_INLINE V or_else(V vector, V /*unused*/) const {
    return vector;
  }
};

/// Access to the first `count` lanes, and to no memory beyond them.
struct Part {
  static constexpr bool kHasMasks = HWY_TARGET == HWY_AVX3 && !HWY_MEM_OPS_MIGHT_FAULT;

  size_t count;

  template <class D>
  HWY_INLINE hn::Vec<D> load(D d, const hn::TFromD<D>* from) const {
    if constexpr (kHasMasks) {
      return hn::MaskedLoad(hn::FirstN(d, count), d, from);
    } else {
      return load_first(d, from, count);
    }
  }
  template <class D>
  HWY_INLINE void store(hn::Vec<D> vector, D d, hn::TFromD<D>* to) const {
    if constexpr (kHasMasks) {
      hn::BlendedStore(vector, hn::FirstN(d, count), d, to);
    } else {
      store_first(vector, d, to, count);
    }
  }
  /// Replaces the lanes that are not in use.
  template <class V>
  HWY_INLINE V or_else(V vector, V unused) const {
    return hn::IfThenElse(hn::FirstN(hn::DFromV<V>(), count), vector, unused);
  }
};

/// The greater or the lesser of two numbers of any type, or NaN if either is.
template <bool kGreater, class V>
HWY_INLINE V any_extreme_of(V a, V b) {
  if constexpr (std::is_same_v<hn::TFromV<V>, float>) {
    return extreme_of<kGreater>(a, b);
  } else if constexpr (std::is_same_v<hn::TFromV<V>, double>) {
    return hn::IfThenElse(hn::Or(kGreater ? hn::Lt(a, b) : hn::Lt(b, a), hn::IsNaN(b)), b, a);
  } else {
    return kGreater ? hn::Max(a, b) : hn::Min(a, b);
  }
}

/// Calls `body(first, lanes)` for each vector of `count` elements; `lanes` is Whole or Part.
template <size_t kStep = kLanes, class Body>
HWY_INLINE void for_vectors(size_t count, const Body& body) {
  size_t first = 0;
  for (; first + kStep <= count; first += kStep) body(first, Whole{});
  if (first < count) body(first, Part{count - first});
}

/// Calls `body(first)` for steps that cover `count` elements, which are at least one step. The last
/// step overlaps the one before, so the body must not read what it writes.
template <size_t kStep, class Body>
HWY_INLINE void for_overlapping(size_t count, const Body& body) {
  const size_t last = count - kStep;
  for (size_t first = 0; first < count; first += kStep) body(first < last ? first : last);
}

/// How many of `terms` to add up before they join the total: about the square root, which keeps a
/// long sum's rounding error small. Blocks also run side by side, hiding the adder's latency.
HWY_INLINE size_t block_of_sum(size_t terms) {
  size_t block = 16;
  while (block * block < terms) block *= 2;
  return block;
}

/// Combines `term(i)` for `i` below `count` in blocks.
template <class V, class Combine, class Term>
HWY_INLINE V fold_in_blocks(size_t count, V identity, const Combine& combine, const Term& term) {
  const size_t block = block_of_sum(count);
  V total = identity;
  for (size_t i = 0; i < count;) {
    V partial = identity;
    for (const size_t end = HWY_MIN(i + block, count); i < end; ++i) {
      partial = combine(partial, term(i));
    }
    total = combine(total, partial);
  }
  return total;
}

/// The same over the vectors of a row, lane by lane: `term(first, lanes)`.
template <size_t kStep = kLanes, class V, class Combine, class Term>
HWY_INLINE V fold_vectors(size_t count, V identity, const Combine& combine, const Term& term) {
  const V total =
      fold_in_blocks(count / kStep, identity, combine,
                     [&](size_t i) LAMINA_INLINE_LAMBDA { return term(i * kStep, Whole{}); });
  const Part rest{count % kStep};
  if (rest.count == 0) return total;
  return combine(total, rest.or_else(term(count - rest.count, rest), identity));
}

struct Plus {
  template <class V>
  HWY_INLINE V operator()(V a, V b) const {
    return hn::Add(a, b);
  }
};

struct Greatest {
  template <class V>
  HWY_INLINE V operator()(V a, V b) const {
    return hn::Max(a, b);
  }
};

/// Reads codes, as uint8_t or uint16_t, and gives centred floats.
class CodeDecoder {
 public:
  HWY_INLINE explicit CodeDecoder(const CodeFormat& format)
      : pattern_(hn::Set(kI32, kBitsOfTwoTo23 | format.flip)),
        bias_(splat(0x1p23F + static_cast<float>(format.offset()))) {}

  template <class Lanes, class Code>
  HWY_INLINE Floats load(Lanes lanes, const Code* from) const {
    // A code in the low bits of 2^23 is added to it, which saves a conversion.
    const Ints codes = hn::PromoteTo(kI32, lanes.load(kNarrow<Code>, from));
    return hn::Sub(hn::BitCast(kF32, hn::Xor(codes, pattern_)), bias_);
  }

 private:
  static constexpr int32_t kBitsOfTwoTo23 = 0x4B000000;

  Ints pattern_;
  Floats bias_;
};

template <class Lanes, class Code>
HWY_INLINE void store_low_bytes(Ints values, Lanes lanes, Code* to) {
  const hn::ScalableTag<uint32_t> words;
  lanes.store(hn::TruncateTo(kNarrow<Code>, hn::BitCast(words, values)), kNarrow<Code>, to);
}

/// As a cast does, with NaN as zero. The limits lie well within int32.
HWY_INLINE Ints truncate_within(Floats value, float low, float high) {
  const Floats bounded = hn::Min(hn::Max(value, splat(low)), splat(high));
  const Floats number = hn::IfThenElseZero(hn::Eq(value, value), bounded);
#if HWY_TARGET == HWY_AVX3
  return {_mm512_cvttps_epi32(number.raw)};
#else
  return round_in_range(hn::Trunc(number));
#endif
}

/// `store()` of docs/numerics.md.
class CodeEncoder {
 public:
  HWY_INLINE explicit CodeEncoder(const CodeFormat& format)
      : low_(splat(format.low)),
        high_(splat(format.high)),
        zero_point_(hn::Set(kI32, format.zero_point)) {}

  template <class Lanes, class Code>
  HWY_INLINE void store(Floats value, Lanes lanes, Code* to) const {
    const Floats number = hn::IfThenElseZero(hn::Eq(value, value), value);
    const Ints rounded = round_in_range(hn::Min(hn::Max(number, low_), high_));
    store_low_bytes(hn::Add(rounded, zero_point_), lanes, to);
  }

 private:
  Floats low_;
  Floats high_;
  Ints zero_point_;
};

}  // namespace lamina::cpu::HWY_NAMESPACE::simd
HWY_AFTER_NAMESPACE();

#endif
