// The inner loops of matrix products that broadcast each input to a whole vector, as x86 does well.
// Included once for each target, after <hwy/highway.h>.
#if defined(LAMINA_CPU_BROADCAST_PRODUCTS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LAMINA_CPU_BROADCAST_PRODUCTS_INL_H
#undef LAMINA_CPU_BROADCAST_PRODUCTS_INL_H
#else
#define LAMINA_CPU_BROADCAST_PRODUCTS_INL_H
#endif

#include <cstring>

#include "cpu/products/byte_dots-inl.h"
#include "cpu/products/panel.h"

HWY_BEFORE_NAMESPACE();
namespace lamina::cpu::HWY_NAMESPACE::products {
namespace {

struct FloatProducts {
  using Input = float;
  using Weight = float;
  using Bias = float;
  using Sums = Floats;
  static constexpr size_t kDepthStep = 1;
  static constexpr bool kSingleRow = false;
  static constexpr bool kHasTerms = false;
  static constexpr bool kUnrolls = HWY_TARGET != HWY_SSSE3;

  static HWY_INLINE Floats weights(const float* from) { return hn::LoadU(kFloats, from); }
  static HWY_INLINE Floats broadcast(const float* from) { return hn::Set(kFloats, *from); }
  static HWY_INLINE Floats accumulate(Floats input, Floats weights, Floats sums) {
    return hn::MulAdd(input, weights, sums);
  }
};

/// Each lane multiplies two steps in depth and adds both products. Nothing saturates.
template <class StoredWeight>
struct IntegerProducts {
  using Input = int16_t;
  using Weight = StoredWeight;
  using Bias = int32_t;
  using Sums = Ints;
  using Shorts = hn::Vec<hn::ScalableTag<int16_t>>;
  static constexpr size_t kDepthStep = 2;
  static constexpr bool kSingleRow = sizeof(Weight) == 1;
  static constexpr bool kHasTerms = false;
  static constexpr bool kUnrolls = false;

  static HWY_INLINE Shorts weights(const Weight* from) {
    const hn::ScalableTag<int16_t> shorts;
    const auto stored = hn::LoadU(hn::Rebind<Weight, decltype(shorts)>(), from);
    if constexpr (sizeof(Weight) == 1) {
      return hn::PromoteTo(shorts, stored);
    } else {
      return stored;
    }
  }
  static HWY_INLINE Shorts broadcast(const int16_t* from) {
    return hn::BitCast(hn::ScalableTag<int16_t>(), broadcast_word(from));
  }
  static HWY_INLINE Ints accumulate(Shorts input, Shorts weights, Ints sums) {
    Ints odd = hn::Zero(kInts);
    const Ints even = hn::ReorderWidenMulAccumulate(kInts, input, weights, hn::Zero(kInts), odd);
    return in_register(hn::Add(sums, hn::RearrangeToOddPlusEven(even, odd)));
  }
};

#if HWY_TARGET == HWY_AVX3
/// The same sums in one instruction instead of two. Highway has it only in a target that needs
/// extensions which the first VNNI processors lack, and that would compile every kernel again.
template <class Weight>
struct VnniProducts : IntegerProducts<Weight> {
  using Shorts = typename IntegerProducts<Weight>::Shorts;

  static HWY_INLINE Ints accumulate(Shorts input, Shorts weights, Ints sums) {
    asm("vpdpwssd %2, %1, %0" : "+v"(sums.raw) : "v"(input.raw), "v"(weights.raw));
    return sums;
  }
};
#endif

/// The zero points' part in products whose weights are bytes; see ColumnTerms.
template <class Base>
struct WithTerms : Base {
  using Input = typename Base::Input;
  static constexpr bool kSingleRow = false;
  static constexpr bool kHasTerms = true;

  /// Moves `window_sums` on to the next tile's, unless it is null.
  template <size_t kPixels, size_t kSize>
  static HWY_INLINE void centre_weights(const PanelProduct& product, const int32_t*& window_sums,
                                        Ints (&sums)[kSize]) {
    if (window_sums == nullptr) return;
    constexpr size_t kVectors = kSize / kPixels;
    LAMINA_UNROLL
    for (size_t i = 0; i < kSize; ++i) {
      const Ints zero_points = hn::LoadU(kInts, column_terms(product, i % kVectors).zero_points);
      sums[i] = in_register(
          hn::Sub(sums[i], hn::Mul(zero_points, hn::Set(kInts, window_sums[i / kVectors]))));
    }
    window_sums += kPixels;
  }

  /// Sums are products with weights of one.
  static HWY_NOINLINE void sum_windows(const PanelProduct& product) {
    const hn::ScalableTag<Input> d;
    using Operand = decltype(Base::broadcast(nullptr));
    const Windows& windows = product.windows;
    const size_t whole = windows.run_length / hn::Lanes(d) * hn::Lanes(d);
    const auto add = [&](hn::Vec<decltype(d)> values, Ints sums) LAMINA_INLINE_LAMBDA {
      const hn::DFromV<Operand> operands;
      return Base::accumulate(hn::BitCast(operands, values), hn::BitCast(operands, hn::Set(d, 1)),
                              sums);
    };
    const auto* line =
        static_cast<const Input*>(product.input) - product.column * windows.pixel_step;
    for (size_t pixel = 0, column = product.column; pixel < product.pixels; ++pixel) {
      Ints sums = hn::Zero(kInts);
      for (const size_t start : windows.run_starts) {
        const Input* run = line + column * windows.pixel_step + start;
        for (size_t k = 0; k < whole; k += hn::Lanes(d)) sums = add(hn::LoadU(d, run + k), sums);
        if (whole < windows.run_length)
          sums = add(load_first(d, run + whole, windows.run_length - whole), sums);
      }
      product.window_sums->values[pixel] = hn::GetLane(hn::SumOfLanes(kInts, sums));
      if (++column == windows.line_pixels) column = 0, line += windows.line_step;
    }
  }
};

#if LAMINA_HAS_BYTE_DOTS
/// Each lane adds four products of an unsigned input and a signed weight.
struct FourProducts {
  using Input = uint8_t;
  using Weight = int8_t;
  using Bias = int32_t;
  using Sums = Ints;
  static constexpr size_t kDepthStep = 4;
  static constexpr bool kUnrolls = false;

  static HWY_INLINE Ints weights(const int8_t* from) {
    return hn::BitCast(kInts, hn::LoadU(hn::ScalableTag<int8_t>(), from));
  }
  static HWY_INLINE Ints broadcast(const uint8_t* from) { return broadcast_word(from); }
  static HWY_INLINE Ints accumulate(Ints input, Ints weights, Ints sums) {
    return add_byte_dots(input, weights, sums);
  }
};

using DotProducts = WithTerms<FourProducts>;
#endif

/// How far ahead a single row asks for its weights, which it uses once and so gets from memory.
constexpr size_t kStreamingBytes = 4096;

/// One step in depth for a whole tile.
template <class Products, size_t kPixels, size_t kSize>
HWY_INLINE void accumulate_step(const typename Products::Input* const (&pixels)[kPixels], size_t k,
                                const typename Products::Weight*& weights,
                                typename Products::Sums (&sums)[kSize], bool streams) {
  constexpr size_t kVectors = kSize / kPixels;
  decltype(Products::weights(weights)) panel[kVectors];
  LAMINA_UNROLL
  for (size_t p = 0; p < kPixels; ++p) {
    const auto input = Products::broadcast(pixels[p] + k);
    LAMINA_UNROLL
    for (size_t v = 0; v < kVectors; ++v) {
      if (p == 0) panel[v] = Products::weights(weights + v * kLanes * Products::kDepthStep);
      sums[p * kVectors + v] = Products::accumulate(input, panel[v], sums[p * kVectors + v]);
    }
  }
  if (kPixels <= 2 && streams) {
    constexpr size_t kStepBytes = kVectors * kLanes * Products::kDepthStep * sizeof *weights;
    LAMINA_UNROLL
    for (size_t line = 0; line < kStepBytes; line += 64)
      __builtin_prefetch(reinterpret_cast<const std::byte*>(weights) + kStreamingBytes + line, 0,
                         2);
  }
  weights += kVectors * kLanes * Products::kDepthStep;
}

template <class Products, size_t kPixels, size_t kSize>
HWY_INLINE void accumulate_tile(const PanelProduct& product,
                                const typename Products::Input* const (&pixels)[kPixels],
                                size_t offset, const std::byte*& prefetch,
                                typename Products::Sums (&sums)[kSize]) {
  using Sums = typename Products::Sums;
  constexpr size_t kStep = Products::kDepthStep;
  // So few sums would wait on each other, so odd steps get a set of their own.
  constexpr bool kSplit = kSize <= 4;
  const bool streams = product.streams;
  Sums odd[kSize];
  LAMINA_UNROLL
  for (Sums& sum : odd) sum = hn::Zero(hn::DFromV<Sums>());
  const auto* weights = static_cast<const typename Products::Weight*>(product.weights);
  if constexpr (Products::kHasTerms) weights += kSize / kPixels * sizeof(ColumnTerms<kLanes>);
  const size_t run_length = round_up(product.windows.run_length, kStep);
  const size_t* run = product.windows.run_starts.data();
  do {
    if constexpr (!Products::kHasTerms) {
      if (HWY_UNLIKELY(product.windows.weight_starts != nullptr)) {
        weights = static_cast<const typename Products::Weight*>(product.weights) +
                  product.weight_start(run) * (kSize / kPixels) * kLanes;
      }
    }
    size_t k = offset + *run;
    const size_t end = k + run_length;
    if constexpr (kSplit) {
      for (; k + kStep < end; k += 2 * kStep) {
        accumulate_step<Products>(pixels, k, weights, sums, streams);
        accumulate_step<Products>(pixels, k + kStep, weights, odd, streams);
      }
      if (k < end) accumulate_step<Products>(pixels, k, weights, sums, streams);
    } else if (kPixels > 1 && HWY_UNLIKELY(prefetch < product.prefetch_end)) {
      for (; k != end; k += kStep) {
        accumulate_step<Products>(pixels, k, weights, sums, streams);
        __builtin_prefetch(prefetch, 0, 2);
        prefetch = opaque(prefetch + product.prefetch_step);
      }
    } else if constexpr (Products::kUnrolls && kSize >= 8) {  // NOLINT(bugprone-branch-clone)

      // A sixth fewer instructions, which tells when the core's other hardware thread is busy.
      // Unrolled by hand, the loop spills under GCC.
#pragma GCC unroll 4
      for (; k != end; k += kStep) accumulate_step<Products>(pixels, k, weights, sums, streams);
    } else {
      for (; k != end; k += kStep) accumulate_step<Products>(pixels, k, weights, sums, streams);
    }
  } while (HWY_UNLIKELY(++run != product.runs_end));
  if constexpr (kSplit) {
    LAMINA_UNROLL
    for (size_t i = 0; i < kSize; ++i) sums[i] = hn::Add(sums[i], odd[i]);
  }
}

}  // namespace
}  // namespace lamina::cpu::HWY_NAMESPACE::products
HWY_AFTER_NAMESPACE();

#endif
