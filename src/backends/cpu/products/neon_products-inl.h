// The inner loops of matrix products on NEON. Included after <hwy/highway.h>.
//
// A tile loads 16 bytes of each pixel and multiplies by their lanes, so inputs cost few loads and
// no broadcast. The largest has 24 sums, 6 inputs and 2 weights: all 32 registers.
//
// The multiplications are volatile assembly, for two reasons. They stay in the order written, where
// a compiler's own schedule would spill. And the file is compiled for ARMv8.0, so a newer
// instruction can appear only where it is named.
#if defined(LAMINA_CPU_NEON_PRODUCTS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LAMINA_CPU_NEON_PRODUCTS_INL_H
#undef LAMINA_CPU_NEON_PRODUCTS_INL_H
#else
#define LAMINA_CPU_NEON_PRODUCTS_INL_H
#endif

#include <arm_neon.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "cpu/products/byte_dots-inl.h"
#include "cpu/products/neon_pairing-inl.h"
#include "cpu/products/panel.h"
#include "cpu/products/share.h"

HWY_BEFORE_NAMESPACE();
namespace lamina::cpu::HWY_NAMESPACE::products {
namespace {

constexpr size_t kVectorBytes = 16;

template <class Bits>
HWY_INLINE Bits load_bits(const void* from) {
  Bits bits;
  std::memcpy(&bits, from, sizeof bits);
  return bits;
}

// A kind of products divides its tile into rows and columns of registers. `inputs` loads a row's
// part of some steps in depth, and `multiply` adds one step's products to a register, or one of
// the step's `kParts`.

/// A row is a pixel, and each 32-bit lane of its inputs is a step.
struct ByLane {
  static constexpr size_t kRowPixels = 1;
  static constexpr size_t kParts = 1;
  static constexpr size_t kWeightBytes = kVectorBytes;
  static constexpr bool kSingleRow = false;
  static constexpr bool kHasTerms = false;

  template <size_t kSteps>
  static HWY_INLINE auto inputs(const std::byte* pixel, const std::byte* /*last_pixel*/) {
    return load_bits<std::conditional_t<kSteps == 1, float, float32x4_t>>(pixel);
  }
  static HWY_INLINE int8x16_t weights(const std::byte* from) { return load_bits<int8x16_t>(from); }
};

struct FloatProducts : ByLane {
  using Input = float;
  using Bias = float;
  using Sums = Floats;
  static constexpr size_t kDepthStep = 1;

  template <size_t kStep, class Inputs>
  static HWY_INLINE float32x4_t multiply(int8x16_t weights, Inputs inputs, float32x4_t sums) {
    asm volatile("fmla %0.4s, %1.4s, %2.s[%c3]"
                 : "+w"(sums)
                 : "w"(weights), "w"(inputs), "i"(kStep));
    return sums;
  }
};

/// For ARMv8.0. A step's weights are those of its first input, and then those of its second.
template <class StoredWeight>
struct IntegerProducts : ByLane {
  using Input = int16_t;
  using Bias = int32_t;
  using Sums = Ints;
  static constexpr size_t kDepthStep = 2;
  static constexpr size_t kParts = 2;
  static constexpr size_t kWeightBytes = 8 * sizeof(StoredWeight);
  static constexpr bool kSingleRow = sizeof(StoredWeight) == 1;

  /// A whole vector even for one step, as Clang's "x" takes nothing less.
  template <size_t kSteps>
  static HWY_INLINE float32x4_t inputs(const std::byte* pixel, const std::byte* /*last_pixel*/) {
    return kSteps == 1 ? vdupq_n_f32(load_bits<float>(pixel)) : load_bits<float32x4_t>(pixel);
  }
  static HWY_INLINE int16x8_t weights(const std::byte* from) {
    if constexpr (kSingleRow) {
      return vmovl_s8(load_bits<int8x8_t>(from));
    } else {
      return load_bits<int16x8_t>(from);
    }
  }
  /// A 16-bit lane can come only from the first sixteen registers, which "x" asks for.
  template <size_t kLane, class Inputs>
  static HWY_INLINE int32x4_t multiply(int16x8_t weights, Inputs inputs, int32x4_t sums) {
    if constexpr (kLane % 2 == 0) {
      asm volatile("smlal %0.4s, %1.4h, %2.h[%c3]"
                   : "+w"(sums)
                   : "w"(weights), "x"(inputs), "i"(kLane));
    } else {
      asm volatile("smlal2 %0.4s, %1.8h, %2.h[%c3]"
                   : "+w"(sums)
                   : "w"(weights), "x"(inputs), "i"(kLane));
    }
    return sums;
  }
};

/// The zero points' part in products of bytes; see ColumnTerms.
struct ByteProducts : ByLane {
  using Input = int8_t;
  using Bias = int32_t;
  using Sums = Ints;
  static constexpr bool kHasTerms = true;

  /// Moves `window_sums` on to the next tile's, unless it is null.
  template <size_t kPixels, size_t kSize>
  static HWY_INLINE void centre_weights(const PanelProduct& product, const int32_t*& window_sums,
                                        Ints (&sums)[kSize]) {
    if (window_sums == nullptr) return;
    constexpr size_t kVectors = kSize / kPixels;
    Ints zero_points[kVectors];
    LAMINA_UNROLL
    for (size_t v = 0; v < kVectors; ++v)
      zero_points[v] = hn::LoadU(kInts, column_terms(product, v).zero_points);
    LAMINA_UNROLL
    for (size_t pixel = 0; pixel < kPixels; ++pixel) {
      const auto window_sum = load_bits<float>(window_sums + pixel);
      LAMINA_UNROLL
      for (size_t v = 0; v < kVectors; ++v) {
        asm volatile("mls %0.4s, %1.4s, %2.s[0]"
                     : "+w"(sums[pixel * kVectors + v].raw)
                     : "w"(zero_points[v].raw), "w"(window_sum));
      }
    }
    window_sums += kPixels;
  }

  /// A run is whole vectors, and then up to 16 bytes that are read as two halves and masked.
  static HWY_NOINLINE void sum_windows(const PanelProduct& product) {
    const Windows& windows = product.windows;
    const size_t rest = windows.run_length % kVectorBytes;
    const size_t whole = windows.run_length - rest;
    const int8x16_t first = vreinterpretq_s8_u8(
        hn::VecFromMask(hn::Full128<uint8_t>(), hn::FirstN(hn::Full128<uint8_t>(), rest)).raw);
    const auto* line =
        static_cast<const int8_t*>(product.input) - product.column * windows.pixel_step;
    for (size_t pixel = 0, column = product.column; pixel < product.pixels; ++pixel) {
      int32x4_t sums = vdupq_n_s32(0);
      const auto add = [&](int8x16_t bytes) { sums = vpadalq_s16(sums, vpaddlq_s8(bytes)); };
      for (const size_t start : windows.run_starts) {
        const int8_t* run = line + column * windows.pixel_step + start;
        for (size_t k = 0; k < whole; k += kVectorBytes) add(vld1q_s8(run + k));
        if (rest > 8) {
          add(vandq_s8(vld1q_s8(run + whole), first));
        } else if (rest > 0) {
          add(vandq_s8(vcombine_s8(vld1_s8(run + whole), vdup_n_s8(0)), first));
        }
      }
      product.window_sums->values[pixel] = vaddvq_s32(sums);
      if (++column == windows.line_pixels) column = 0, line += windows.line_step;
    }
  }
};

/// For ARMv8.0; see PairingTile.
struct PairedByteProducts : ByteProducts {
  static constexpr bool kPairsBytes = true;
  static constexpr size_t kDepthStep = 4;
};

/// Each lane adds four products.
struct DotProducts : ByteProducts {
  static constexpr size_t kDepthStep = 4;

  template <size_t kStep, class Inputs>
  static HWY_INLINE int32x4_t multiply(int8x16_t weights, Inputs inputs, int32x4_t sums) {
    asm volatile(LAMINA_NEWER_NEON "sdot %0.4s, %1.16b, %2.4b[%c3]"
                 : "+w"(sums)
                 : "w"(weights), "w"(inputs), "i"(kStep));
    return sums;
  }
};

/// Each instruction multiplies two pixels by two channels, eight deep. So a row is two pixels, and
/// a vector of channels makes two columns.
struct MatrixProducts : ByteProducts {
  static constexpr size_t kDepthStep = 8;
  static constexpr size_t kRowPixels = 2;

  template <size_t kSteps>
  struct Pair {
    int64x2_t steps[kSteps];
  };

  template <size_t kSteps>
  static HWY_INLINE Pair<kSteps> inputs(const std::byte* pixel, const std::byte* last_pixel) {
    if constexpr (kSteps == 1) {
      return {vcombine_s64(load_bits<int64x1_t>(pixel), load_bits<int64x1_t>(last_pixel))};
    } else {
      const auto a = load_bits<int64x2_t>(pixel);
      const auto b = load_bits<int64x2_t>(last_pixel);
      Pair<2> pair{{vzip1q_s64(a, b), vzip2q_s64(a, b)}};
      // This takes a third register, so it must happen before the weights arrive.
      asm volatile("" : "+w"(pair.steps[0]), "+w"(pair.steps[1]));
      return pair;
    }
  }
  /// Two steps of a pixel that is both rows.
  static HWY_INLINE Pair<2> doubled_inputs(const std::byte* pixel) {
    const int64x2x2_t steps = vld2q_dup_s64(reinterpret_cast<const int64_t*>(pixel));
    return {{steps.val[0], steps.val[1]}};
  }
  template <size_t kStep, class Inputs>
  static HWY_INLINE int32x4_t multiply(int8x16_t weights, const Inputs& inputs, int32x4_t sums) {
    asm volatile(LAMINA_NEWER_NEON "smmla %0.4s, %1.16b, %2.16b"
                 : "+w"(sums)
                 : "w"(inputs.steps[kStep]), "w"(weights));
    return sums;
  }
};

/// A tile's sums, in the order in which its instructions want them.
template <class Products, size_t kPixels, size_t kVectors>
class RegisterTile {
 public:
  using Sums = typename Products::Sums;
  using Pixels = const typename Products::Input* const[kPixels];
  static constexpr size_t kSize = kPixels * kVectors;

  HWY_INLINE explicit RegisterTile(const Sums (&sums)[kSize]) {
    LAMINA_UNROLL
    for (size_t i = 0; i < kKernels * kColumns; ++i) {
      const size_t row = i / kColumns;
      const size_t column = i % kColumns;
      const size_t vector = column / kRowPixels;
      sums_[0][column][row] = regroup(sums[row * kRowPixels * kVectors + vector],
                                      sums[last_pixel(row) * kVectors + vector], column);
      if constexpr (kSets == 2) sums_[1][column][row] = hn::Zero(hn::DFromV<Sums>());
    }
  }

  /// Takes `kSteps` steps in depth, from `k` bytes into each pixel.
  template <size_t kSteps>
  HWY_INLINE void accumulate(Pixels& pixels, size_t k, const std::byte*& weights) {
    const auto at = [&](size_t pixel) {
      return reinterpret_cast<const std::byte*>(pixels[pixel]) + k;
    };
    // Keeps the sums out of the low registers, which `smlal` needs for its inputs.
    asm volatile("" : : : "v0", "v1", "v2", "v3", "v4", "v5", "v6", "v7");
    decltype(Products::template inputs<kSteps>(nullptr, nullptr)) inputs[kKernels];
    LAMINA_UNROLL
    for (size_t row = 0; row < kKernels; ++row) {
      if constexpr (kPixels < kRowPixels && kSteps == 2) {
        inputs[row] = Products::doubled_inputs(at(0));
      } else {
        inputs[row] = Products::template inputs<kSteps>(at(row * kRowPixels), at(last_pixel(row)));
      }
    }
    decltype(Products::weights(weights)) loaded[kSteps * kColumns];
    LAMINA_UNROLL
    for (size_t i = 0; i < kAhead; ++i) load(weights, i, loaded);
    multiply_from<0>(inputs, weights, loaded);
    if constexpr (!kLoadsFours) weights += kSteps * kColumns * Products::kWeightBytes;
  }

  HWY_INLINE void get(Sums (&sums)[kSize]) const {
    LAMINA_UNROLL
    for (size_t i = 0; i < kKernels * kVectors; ++i) {
      const size_t row = i / kVectors;
      const size_t vector = i % kVectors;
      const Sums a = total(vector * kRowPixels, row);
      const Sums b = total((vector + 1) * kRowPixels - 1, row);
      Sums first = regroup(a, b, 0);
      if (last_pixel(row) != row * kRowPixels) {
        Sums second = regroup(a, b, 1);
        // One pair at a time needs only one spare register.
        asm volatile("" : "+w"(first.raw), "+w"(second.raw));
        sums[last_pixel(row) * kVectors + vector] = second;
      }
      sums[row * kRowPixels * kVectors + vector] = first;
    }
  }

 private:
  static constexpr size_t kRowPixels = Products::kRowPixels;
  static constexpr size_t kKernels = divide_rounding_up(kPixels, kRowPixels);
  static constexpr size_t kColumns = kVectors * kRowPixels;
  /// So few sums would wait on each other, so odd steps get a set of their own.
  static constexpr size_t kSets = kKernels * kColumns <= (Products::kHasTerms ? 2 : 4) ? 2 : 1;
  /// Weights are loaded this many columns early, for cores that run in order.
  static constexpr size_t kAhead = kKernels * kColumns <= 20 ? 3 : 1;

  /// One row uses each weight once, so its loads are much of its work.
  static constexpr bool kLoadsFours = kKernels == 1 && kColumns % 4 == 0 && Products::kParts == 1;

  static constexpr size_t last_pixel(size_t row) {
    return std::min((row + 1) * kRowPixels, kPixels) - 1;
  }

  /// Turns two pixels of four channels into two squares of two by two, or back.
  static HWY_INLINE Sums regroup(Sums a, [[maybe_unused]] Sums b, [[maybe_unused]] size_t index) {
    if constexpr (kRowPixels == 1) {
      return a;
    } else {
      const int64x2_t first = vreinterpretq_s64_s32(a.raw);
      const int64x2_t second = vreinterpretq_s64_s32(b.raw);
      return Sums(vreinterpretq_s32_s64(index % 2 == 0 ? vzip1q_s64(first, second)
                                                       : vzip2q_s64(first, second)));
    }
  }

  HWY_INLINE Sums total(size_t column, size_t row) const {
    if constexpr (kSets == 2) return hn::Add(sums_[0][column][row], sums_[1][column][row]);
    return sums_[0][column][row];
  }

  template <class Weights, size_t kCount>
  static HWY_INLINE void load(const std::byte* weights, size_t i, Weights (&loaded)[kCount]) {
    if (!kLoadsFours && i < kCount)
      loaded[i] = Products::weights(weights + i * Products::kWeightBytes);
  }

  template <size_t kPart, class Weights, class Inputs>
  static HWY_INLINE void multiply_column(Weights weights, const Inputs& inputs,
                                         Sums (&sums)[kKernels]) {
    LAMINA_UNROLL
    for (size_t row = 0; row < kKernels; ++row) {
      sums[row].raw = Products::template multiply<kPart>(weights, inputs[row], sums[row].raw);
    }
  }

  /// Recurses, since an instruction needs its lane as a constant.
  template <size_t kIndex, class Inputs, class Weights, size_t kCount>
  HWY_INLINE void multiply_from(const Inputs& inputs, const std::byte*& weights,
                                Weights (&loaded)[kCount]) {
    constexpr size_t kStep = kIndex / kColumns;
    if constexpr (kLoadsFours && kIndex % 4 == 0) {
      const int8x16x4_t four = vld1q_s8_x4(reinterpret_cast<const int8_t*>(weights));
      asm volatile("" : "+r"(weights += sizeof four));
      LAMINA_UNROLL
      for (size_t i = 0; i < 4; ++i) loaded[kIndex + i] = four.val[i];
    }
    load(weights, kIndex + kAhead, loaded);
    auto& sums = sums_[kStep % kSets][kIndex % kColumns];
    multiply_column<kStep * Products::kParts>(loaded[kIndex], inputs, sums);
    if constexpr (Products::kParts == 2)
      multiply_column<kStep * 2 + 1>(loaded[kIndex], inputs, sums);
    if constexpr (kIndex + 1 < kCount) multiply_from<kIndex + 1>(inputs, weights, loaded);
  }

  Sums sums_[kSets][kColumns][kKernels];
};

template <class Products, size_t kPixels, size_t kSize>
HWY_INLINE void accumulate_tile(const PanelProduct& product,
                                const typename Products::Input* const (&pixels)[kPixels],
                                size_t offset, const std::byte*& prefetch,
                                typename Products::Sums (&sums)[kSize]) {
  constexpr size_t kVectors = kSize / kPixels;
  constexpr size_t kInputBytes = sizeof(typename Products::Input);
  constexpr size_t kStepBytes = Products::kDepthStep * kInputBytes;
  constexpr size_t kCacheLine = 64;
  std::conditional_t<std::is_same_v<Products, PairedByteProducts>, PairingTile<kPixels, kVectors>,
                     RegisterTile<Products, kPixels, kVectors>>
      tile(sums);
  const auto* weights = static_cast<const std::byte*>(product.weights);
  if constexpr (kInputBytes == 1) weights += kVectors * sizeof(ColumnTerms<kLanes>);
  const size_t run_bytes = round_up(product.windows.run_length * kInputBytes, kStepBytes);
  const std::byte* const prefetch_end = product.prefetch_end;
  const size_t* run = product.windows.run_starts.data();
  do {
    if constexpr (kInputBytes > 1) {
      if (HWY_UNLIKELY(product.windows.weight_starts != nullptr)) {
        weights =
            static_cast<const std::byte*>(product.weights) +
            product.weight_start(run) / Products::kDepthStep * kVectors * Products::kWeightBytes;
      }
    }
    size_t k = (offset + *run) * kInputBytes;
    const size_t end = k + run_bytes;
    const size_t whole = end - run_bytes % kVectorBytes;
    if constexpr (kPixels == 1 && Products::kHasTerms) {
      // One pixel's step is so short that the loop's own instructions count.
      for (const size_t pairs = end - run_bytes % (2 * kVectorBytes); k != pairs;
           k += 2 * kVectorBytes) {
        tile.template accumulate<kVectorBytes / kStepBytes>(pixels, k, weights);
        tile.template accumulate<kVectorBytes / kStepBytes>(pixels, k + kVectorBytes, weights);
      }
    }
    for (; k != whole; k += kVectorBytes) {
      tile.template accumulate<kVectorBytes / kStepBytes>(pixels, k, weights);
      if (kPixels > 1 && HWY_UNLIKELY(prefetch < prefetch_end)) {
        __builtin_prefetch(prefetch, 0, 2);
        prefetch += kCacheLine;
      }
    }
    for (; k != end; k += kStepBytes) tile.template accumulate<1>(pixels, k, weights);
  } while (HWY_UNLIKELY(++run != product.runs_end));
  tile.get(sums);
}

}  // namespace
}  // namespace lamina::cpu::HWY_NAMESPACE::products
HWY_AFTER_NAMESPACE();

#endif
