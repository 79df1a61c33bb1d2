// Finishes a tile of sums in registers. Included once for each target, after <hwy/highway.h>.
#if defined(LAMINA_CPU_EPILOGUE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LAMINA_CPU_EPILOGUE_INL_H
#undef LAMINA_CPU_EPILOGUE_INL_H
#else
#define LAMINA_CPU_EPILOGUE_INL_H
#endif

#include "cpu/products/epilogue.h"
#include "cpu/simd/byte_rounding-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lamina::cpu::HWY_NAMESPACE::products {

inline constexpr hn::ScalableTag<float> kFloats;
inline constexpr hn::ScalableTag<int32_t> kInts;
inline constexpr size_t kLanes = hn::MaxLanes(kFloats);
using Floats = hn::Vec<decltype(kFloats)>;
using Ints = hn::Vec<decltype(kInts)>;

/// Access to a vector of channels. When their number is no multiple of the vector's, the last
/// vector steps back and recomputes some of its neighbour's, so no tail needs a mask.
struct WholeVectors {
  template <class T>
  HWY_INLINE auto load(const T* from) const {
    return hn::LoadU(hn::ScalableTag<T>(), from);
  }
  template <class V, class T>
  HWY_INLINE void store(V vector, T* to) const {
    hn::StoreU(vector, hn::DFromV<V>(), to);
  }
};

/// Access to a layer whose channels do not fill one vector.
struct PartVector {
  size_t channels;

  template <class T>
  HWY_INLINE auto load(const T* from) const {
    return load_first(hn::ScalableTag<T>(), from, channels);
  }
  template <class V, class T>
  HWY_INLINE void store(V vector, T* to) const {
    store_first(vector, hn::DFromV<V>(), to, channels);
  }
};

/// Where a tile of kPixels by kVectors lies. Its sum `i` belongs to pixel `i / kVectors`.
template <size_t kPixels, size_t kVectors, class Access>
struct TilePlace {
  static constexpr size_t kSize = kPixels * kVectors;
  static constexpr size_t kWidth = kVectors;

  [[no_unique_address]] Access access;
  size_t channel;
  size_t first;  ///< Elements from the destination to the first sum.
  size_t pixel_step;
  size_t last_vector = 0;  ///< Channels from the first vector to the last.

  HWY_INLINE size_t lanes_before(size_t i) const {
    return kVectors > 1 && i % kVectors == kVectors - 1 ? last_vector : i % kVectors * kLanes;
  }

  template <class T>
  HWY_INLINE auto per_channel(const T* values, size_t i) const {
    return access.load(values + channel + lanes_before(i));
  }

  /// The address of sum `i`, for each in turn. Walking one pointer from the first sum keeps few
  /// registers on addresses.
  template <class T>
  HWY_INLINE T* next(T*& pixel, size_t i) const {
    if (i % kVectors == 0) pixel = opaque(i == 0 ? pixel : pixel + pixel_step);
    return pixel + lanes_before(i);
  }
};

struct Clamp {
  Floats low;
  Floats high;

  HWY_INLINE explicit Clamp(const Bounds& bounds)
      : low(hn::Set(kFloats, bounds.low)), high(hn::Set(kFloats, bounds.high)) {}
  HWY_INLINE Floats operator()(Floats v) const { return at_most(at_least(v, low), high); }
};

#if HWY_ARCH_ARM_A64
/// Stores `value(i)` for each sum of a tile. Arm's small cores run in order, so four are worked out
/// together to hide their latencies.
template <class T, class Place, class Value>
HWY_INLINE void store_tile(void* data, const Place& place, Value value) {
  T* pixel = static_cast<T*>(data) + place.first;
  LAMINA_UNROLL
  for (size_t first = 0; first < Place::kSize; first += 4) {
    decltype(value(0)) values[4];
    LAMINA_UNROLL
    for (size_t i = 0; i < 4; ++i) {
      if (first + i < Place::kSize) values[i] = value(first + i);
    }
    LAMINA_UNROLL
    for (size_t i = 0; i < 4; ++i) {
      if (first + i < Place::kSize) place.access.store(values[i], place.next(pixel, first + i));
    }
    asm volatile("");
  }
}
#else
/// Stores `value(i)` for each sum of a tile. Each store directly follows its own
/// arithmetic: on Zen 3, a burst of stores stalls the next tile for some twenty cycles.
template <class T, class Place, class Value>
HWY_INLINE void store_tile(void* data, const Place& place, Value value) {
  T* pixel = static_cast<T*>(data) + place.first;
  LAMINA_UNROLL
  for (size_t i = 0; i < Place::kSize; ++i) {
    place.access.store(value(i), place.next(pixel, i));
    asm volatile("");
  }
}
#endif

template <class Place>
HWY_INLINE void store_curve(Floats (&sums)[Place::kSize], const Epilogue& epilogue, void* data,
                            const Place& place) {
  const Floats zero = hn::Zero(kFloats);
  if (epilogue.curve == Curve::Prelu) {
    const float* const slopes = epilogue.slopes;
    // A minimum and a maximum leave the multipliers free, which a blend would not.
    store_tile<float>(data, place, [&](size_t i) LAMINA_INLINE_LAMBDA {
      return hn::MulAdd(at_most(sums[i], zero), place.per_channel(slopes, i),
                        at_least(sums[i], zero));
    });
  } else {
    const Clamp gate({0, 6});
    store_tile<float>(data, place, [&](size_t i) LAMINA_INLINE_LAMBDA {
      return hn::Mul(hn::Mul(sums[i], hn::Set(kFloats, 1.0F / 6)),
                     gate(hn::Add(sums[i], hn::Set(kFloats, 3))));
    });
  }
}

template <class Place>
HWY_INLINE void finish_floats(Floats (&sums)[Place::kSize], const Epilogue& epilogue,
                              const Destination& to, const Place& place) {
  if (HWY_UNLIKELY(epilogue.scales != nullptr)) {
    LAMINA_UNROLL
    for (size_t i = 0; i < Place::kSize; ++i) {
      sums[i] = hn::MulAdd(sums[i], place.per_channel(epilogue.scales, i),
                           place.per_channel(epilogue.shifts, i));
    }
  }
  if (to.residual != nullptr) {
    if (HWY_UNLIKELY(epilogue.clamps_before_residual)) {
      const Clamp clamp(epilogue.bounds_before_residual);
      LAMINA_UNROLL
      for (Floats& sum : sums) sum = clamp(sum);
    }
    const float* residual = to.residual + place.first;
    if (epilogue.curve == Curve::None) {
      const Clamp clamp(epilogue.bounds);
      store_tile<float>(to.data, place, [&](size_t i) LAMINA_INLINE_LAMBDA {
        return clamp(hn::Add(sums[i], place.access.load(place.next(residual, i))));
      });
      return;
    }
    LAMINA_UNROLL
    for (size_t i = 0; i < Place::kSize; ++i)
      sums[i] = hn::Add(sums[i], place.access.load(place.next(residual, i)));
  }
  if (epilogue.curve != Curve::None) {
    store_curve(sums, epilogue, to.data, place);
    return;
  }
  const Clamp clamp(epilogue.bounds);
  store_tile<float>(to.data, place, [&](size_t i) LAMINA_INLINE_LAMBDA { return clamp(sums[i]); });
}

/// Narrows lanes that fit in 16 bits.
HWY_INLINE auto narrow(Ints v) {
  const hn::Rebind<int16_t, hn::ScalableTag<int32_t>> shorts;
#if HWY_TARGET == HWY_AVX2
  // DemoteTo permutes across the halves, which costs an AMD core three times as much.
  return hn::Vec<decltype(shorts)>{
      _mm_packs_epi32(_mm256_castsi256_si128(v.raw), _mm256_extracti128_si256(v.raw, 1))};
#else
  return hn::DemoteTo(shorts, v);
#endif
}

/// The first or second half of a vector.
template <class V>
HWY_INLINE auto half_of(V vector, size_t index) {
  const hn::Half<hn::DFromV<V>> half;
  return index % 2 == 0 ? hn::LowerHalf(half, vector) : hn::UpperHalf(half, vector);
}

HWY_INLINE auto quarter_of(ByteRounder::Bytes bytes, size_t index) {
#if HWY_ARCH_ARM_A64
  // This can become the store of one lane.
  return hn::BitCast(hn::Full32<int8_t>(),
                     hn::Set(hn::Full32<uint32_t>(), vreinterpretq_u32_s8(bytes.raw)[index]));
#else
  return half_of(half_of(bytes, index / 2), index);
#endif
}

/// Stores `value(i)`, rounded to bytes. Four sums make one vector, and are stored at once where
/// they are adjacent.
template <class Place, class Value>
HWY_INLINE void store_bytes(void* data, const Place& place, const ByteRounding& rounding,
                            Value value) {
  constexpr size_t kSize = Place::kSize;
  constexpr size_t kWidth = Place::kWidth;
  const ByteRounder rounder(rounding);
  ByteRounder::Bytes bytes[(kSize + 3) / 4];
  LAMINA_UNROLL
  for (size_t first = 0; first < kSize; first += 4) {
    Ints whole[4];
    LAMINA_UNROLL
    for (size_t i = 0; i < 4; ++i)
      whole[i] = first + i < kSize ? rounder.round(value(first + i)) : whole[0];
    bytes[first / 4] = rounder.saturate(whole[0], whole[1], whole[2], whole[3]);
  }
  rounder.finish(bytes);
  int8_t* pixel = static_cast<int8_t*>(data) + place.first;
  if (kWidth % 2 == 0 && HWY_LIKELY(place.last_vector == (kWidth - 1) * kLanes)) {
    LAMINA_UNROLL
    for (size_t i = 0; i < kSize; i += kWidth % 4 == 0 ? 4 : 2) {
      int8_t* const to = place.next(pixel, i);
      if constexpr (kWidth % 4 == 0) {
        WholeVectors{}.store(bytes[i / 4], to);
      } else {
        WholeVectors{}.store(half_of(bytes[i / 4], i / 2), to);
      }
    }
    return;
  }
  LAMINA_UNROLL
  for (size_t i = 0; i < kSize; ++i)
    place.access.store(quarter_of(bytes[i / 4], i % 4), place.next(pixel, i));
}

/// Scales, clamps and rounds whole sums. Clamping may come first, since the bounds are whole
/// numbers.
template <class Place>
HWY_INLINE void requantize(Floats (&sums)[Place::kSize], const Epilogue& epilogue,
                           const Destination& to, const Place& place) {
  Floats scales[Place::kWidth];
  LAMINA_UNROLL
  for (size_t v = 0; v < Place::kWidth; ++v) scales[v] = place.per_channel(epilogue.scales, v);
  const auto scaled = [&](size_t i) LAMINA_INLINE_LAMBDA {
    return hn::Mul(sums[i], scales[i % Place::kWidth]);
  };
  if (size_of(epilogue.format) == 1) return store_bytes(to.data, place, epilogue.bytes, scaled);
  const Clamp clamp(epilogue.bounds);
  if (epilogue.format == Format::CentredFloat) {
    store_tile<float>(to.data, place,
                      [&](size_t i) LAMINA_INLINE_LAMBDA { return hn::Round(clamp(scaled(i))); });
  } else {
    store_tile<int16_t>(to.data, place, [&](size_t i) LAMINA_INLINE_LAMBDA {
      return narrow(round_in_range(clamp(scaled(i))));
    });
  }
}

}  // namespace lamina::cpu::HWY_NAMESPACE::products
HWY_AFTER_NAMESPACE();

#endif
