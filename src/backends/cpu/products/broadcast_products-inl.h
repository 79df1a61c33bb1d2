// The inner loops of matrix products that broadcast each input to a whole vector, as x86 does well.
// Included once for each target, after <hwy/highway.h>.
#if defined(LAMINA_CPU_BROADCAST_PRODUCTS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LAMINA_CPU_BROADCAST_PRODUCTS_INL_H
#undef LAMINA_CPU_BROADCAST_PRODUCTS_INL_H
#else
#define LAMINA_CPU_BROADCAST_PRODUCTS_INL_H
#endif

#include <cstring>

#include "cpu/products/epilogue-inl.h"
#include "cpu/products/gemm_tiles.h"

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
    int32_t pair = 0;
    std::memcpy(&pair, from, sizeof pair);
    return hn::BitCast(hn::ScalableTag<int16_t>(), hn::Set(kInts, pair));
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
template <class StoredWeight>
struct VnniProducts : IntegerProducts<StoredWeight> {
  using Shorts = typename IntegerProducts<StoredWeight>::Shorts;

  static HWY_INLINE Ints accumulate(Shorts input, Shorts weights, Ints sums) {
    asm("vpdpwssd %2, %1, %0" : "+v"(sums.raw) : "v"(input.raw), "v"(weights.raw));
    return sums;
  }
};
#endif

/// One step in depth for a whole tile.
template <class Products, size_t kPixels, size_t kSize>
HWY_INLINE void accumulate_step(const typename Products::Input* const (&pixels)[kPixels], size_t k,
                                const typename Products::Weight*& weights,
                                typename Products::Sums (&sums)[kSize]) {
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
  weights += kVectors * kLanes * Products::kDepthStep;
}

/// The tile's windows start `offset` elements after `pixels`.
template <class Products, size_t kPixels, size_t kSize>
HWY_INLINE void accumulate_tile(const PanelProduct& product,
                                const typename Products::Input* const (&pixels)[kPixels],
                                size_t offset, const std::byte*& prefetch,
                                typename Products::Sums (&sums)[kSize]) {
  using Sums = typename Products::Sums;
  constexpr size_t kStep = Products::kDepthStep;
  // So few sums would wait on each other, so odd steps get a set of their own.
  constexpr bool kSplit = kSize <= 4;
  Sums odd[kSize];
  LAMINA_UNROLL
  for (Sums& sum : odd) sum = hn::Zero(hn::DFromV<Sums>());
  const auto* weights = static_cast<const typename Products::Weight*>(product.weights);
  const size_t* run = product.windows.run_starts.data();
  do {
    size_t k = offset + *run;
    const size_t end = k + product.windows.run_length;
    if constexpr (kSplit) {
      for (; k + kStep < end; k += 2 * kStep) {
        accumulate_step<Products>(pixels, k, weights, sums);
        accumulate_step<Products>(pixels, k + kStep, weights, odd);
      }
      if (k < end) accumulate_step<Products>(pixels, k, weights, sums);
    } else if (kPixels > 1 && HWY_UNLIKELY(prefetch < product.prefetch_end)) {
      for (; k != end; k += kStep) {
        accumulate_step<Products>(pixels, k, weights, sums);
        __builtin_prefetch(prefetch, 0, 2);
        prefetch = opaque(prefetch + product.prefetch_step);
      }
    } else if constexpr (Products::kUnrolls && kSize >= 8) {  // NOLINT(bugprone-branch-clone)

      // A sixth fewer instructions, which tells when the core's other hardware thread is busy.
      // Unrolled by hand, the loop spills under GCC.
#pragma GCC unroll 4
      for (; k != end; k += kStep) accumulate_step<Products>(pixels, k, weights, sums);
    } else {
      for (; k != end; k += kStep) accumulate_step<Products>(pixels, k, weights, sums);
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
