// Products of bytes on ARMv8.0, at eight to an instruction. Included after <hwy/highway.h>.
//
// Two products share each 16-bit lane before it joins a 32-bit sum. Their sum can be 32,768, which
// does not fit, but their difference always does. So the second input is complemented, and its
// product subtracted:  a v - (~b) w  =  a v + b w + w.  `ColumnTerms` take the last term off again.
// A Cortex-A72 multiplies in one pipeline while the other adds, at twice the rate of `smlal`.
#pragma once

#include <algorithm>

#include "cpu/products/epilogue-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lamina::cpu::HWY_NAMESPACE::products {
namespace {

/// One step in depth for one pixel and `%[n]` vectors, whose products pass through v12 to v15.
/// `next` comes before the additions, which hide a load from a core that runs in order.
#define LAMINA_PAIRED_STEP(a, b, w0, w1, w2, w3, next)                   \
  "mvn " #b ".16b, " #b                                                  \
  ".16b\n"                                                               \
  "smull v12.8h, " #w0 ".8b, " #a                                        \
  ".8b\n"                                                                \
  ".if %c[n] > 1; smull v13.8h, " #w1 ".8b, " #a                         \
  ".8b; .endif\n"                                                        \
  ".if %c[n] > 2; smull v14.8h, " #w2 ".8b, " #a                         \
  ".8b; .endif\n"                                                        \
  ".if %c[n] > 3; smull v15.8h, " #w3 ".8b, " #a                         \
  ".8b; .endif\n"                                                        \
  "smlsl2 v12.8h, " #w0 ".16b, " #b                                      \
  ".16b\n"                                                               \
  ".if %c[n] > 1; smlsl2 v13.8h, " #w1 ".16b, " #b                       \
  ".16b; .endif\n"                                                       \
  ".if %c[n] > 2; smlsl2 v14.8h, " #w2 ".16b, " #b                       \
  ".16b; .endif\n"                                                       \
  ".if %c[n] > 3; smlsl2 v15.8h, " #w3 ".16b, " #b ".16b; .endif\n" next \
  "sadalp %[s0].4s, v12.8h\n"                                            \
  ".if %c[n] > 1; sadalp %[s1].4s, v13.8h; .endif\n"                     \
  ".if %c[n] > 2; sadalp %[s2].4s, v14.8h; .endif\n"                     \
  ".if %c[n] > 3; sadalp %[s3].4s, v15.8h; .endif\n"

/// Fills a vector with each pair of bytes, for `%[steps]` steps.
#define LAMINA_LOAD_PAIRS                                            \
  ".if %c[steps] == 1; ld2r {v0.8h, v1.8h}, [%[from]], #4; .endif\n" \
  ".if %c[steps] == 2; ld4r {v0.8h - v3.8h}, [%[from]], #8; .endif\n"

/// Its loads need consecutive registers, and it has none to spare, so it names them itself.
template <size_t kPixels, size_t kVectors>
class PairingTile {
 public:
  static constexpr size_t kSize = kPixels * kVectors;

  HWY_INLINE explicit PairingTile(const Ints (&sums)[kSize]) {
    LAMINA_UNROLL
    for (size_t i = 0; i < kSize; ++i) sums_[i / kVectors][i % kVectors] = sums[i].raw;
  }

  /// Takes `kSteps` steps in depth, from `k` bytes into each pixel.
  template <size_t kSteps>
  HWY_INLINE void accumulate(const int8_t* const (&pixels)[kPixels], size_t k,
                             const std::byte*& weights) {
    const int8_t* next[kPixels];
    LAMINA_UNROLL
    for (size_t pixel = 0; pixel < kPixels; ++pixel) next[pixel] = pixels[pixel] + k;
    constexpr size_t kAtOnce = std::min<size_t>(kSteps, 2);
    LAMINA_UNROLL
    for (size_t step = 0; step < kSteps; step += kAtOnce) take<kAtOnce>(next, weights);
  }

  HWY_INLINE void get(Ints (&sums)[kSize]) const {
    LAMINA_UNROLL
    for (size_t i = 0; i < kSize; ++i) sums[i].raw = sums_[i / kVectors][i % kVectors];
  }

 private:
  static HWY_INLINE int32x4_t unused() {
    int32x4_t anything;
    asm volatile("" : "=w"(anything));
    return anything;
  }

  template <size_t kSteps>
  HWY_INLINE void take(const int8_t* (&next)[kPixels], const std::byte*& weights) {
    // clang-format off
    register int8x16_t a0 asm("v0"), b0 asm("v1"), a1 asm("v2"), b1 asm("v3");
    register int8x16_t w0 asm("v4"), w1 asm("v5"), w2 asm("v6"), w3 asm("v7");
    register int8x16_t w4 asm("v8"), w5 asm("v9"), w6 asm("v10"), w7 asm("v11");
    asm volatile(LAMINA_LOAD_PAIRS
                 ".if %c[n] == 1; ld1 {v4.16b}, [%[weights]], #16; .endif\n"
                 ".if %c[n] == 2; ld1 {v4.16b - v5.16b}, [%[weights]], #32; .endif\n"
                 ".if %c[n] == 3; ld1 {v4.16b - v6.16b}, [%[weights]], #48; .endif\n"
                 ".if %c[n] == 4; ld1 {v4.16b - v7.16b}, [%[weights]], #64; .endif\n"
                 ".if %c[steps] == 2\n"
                 ".if %c[n] == 1; ld1 {v8.16b}, [%[weights]], #16; .endif\n"
                 ".if %c[n] == 2; ld1 {v8.16b - v9.16b}, [%[weights]], #32; .endif\n"
                 ".if %c[n] == 3; ld1 {v8.16b - v10.16b}, [%[weights]], #48; .endif\n"
                 ".if %c[n] == 4; ld1 {v8.16b - v11.16b}, [%[weights]], #64; .endif\n"
                 ".endif"
                 : "=w"(a0), "=w"(b0), "=w"(a1), "=w"(b1), "=w"(w0), "=w"(w1), "=w"(w2), "=w"(w3),
                   "=w"(w4), "=w"(w5), "=w"(w6), "=w"(w7), [from] "+r"(next[0]), [weights] "+r"(weights)
                 : [n] "i"(kVectors), [steps] "i"(kSteps));
    // This cannot be a function, which would not keep its arguments in those registers.
#define LAMINA_PAIRED_PIXEL(pixel)                                                               \
    if constexpr ((pixel) < kPixels) {                                                           \
      int32x4_t own[4];                                                                          \
      LAMINA_UNROLL for (size_t v = 0; v < 4; ++v) own[v] = v < kVectors ? sums_[pixel][v] : unused(); \
      asm volatile(".if %c[both]\n" LAMINA_PAIRED_STEP(v0, v1, v4, v5, v6, v7, "")               \
                   LAMINA_PAIRED_STEP(v2, v3, v8, v9, v10, v11, LAMINA_LOAD_PAIRS) ".else\n"     \
                   LAMINA_PAIRED_STEP(v0, v1, v4, v5, v6, v7, LAMINA_LOAD_PAIRS) ".endif"        \
                   : [s0] "+w"(own[0]), [s1] "+w"(own[1]), [s2] "+w"(own[2]), [s3] "+w"(own[3]), \
                     "+w"(a0), "+w"(b0), "+w"(a1), "+w"(b1),                                     \
                     [from] "+r"(next[((pixel) + 1) % kPixels])                                  \
                   : "w"(w0), "w"(w1), "w"(w2), "w"(w3), "w"(w4), "w"(w5), "w"(w6), "w"(w7),     \
                     [n] "i"(kVectors), [both] "i"(kSteps - 1),                                  \
                     [steps] "i"((pixel) + 1 < kPixels ? kSteps : 0)                             \
                   : "v12", "v13", "v14", "v15");                                                \
      LAMINA_UNROLL for (size_t v = 0; v < kVectors; ++v) sums_[pixel][v] = own[v];              \
    }
    LAMINA_PAIRED_PIXEL(0) LAMINA_PAIRED_PIXEL(1) LAMINA_PAIRED_PIXEL(2) LAMINA_PAIRED_PIXEL(3)
    // clang-format on
  }

  int32x4_t sums_[kPixels][kVectors];
};

}  // namespace
}  // namespace lamina::cpu::HWY_NAMESPACE::products
HWY_AFTER_NAMESPACE();
