// The tiles of block_tiles.cpp on NEON, which multiplies by a lane where x86 broadcasts. Included
// after <hwy/highway.h>.
#pragma once

#include <arm_neon.h>

#include "cpu/products/byte_dots-inl.h"
#include "cpu/products/vector_pairs-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lamina::cpu::HWY_NAMESPACE::products {
namespace {

/// Four signed bytes of each of four columns, for each word of sixteen inputs.
struct Sixteen {
  int8x16_t words[4];
};

/// 8-bit codes lose 128, to become signed.
template <size_t kBits>
constexpr int32_t kCodeShift = kBits == 8 ? 128 : 0;

HWY_INLINE int8x16_t low_codes(uint8x16_t codes) {
  return vreinterpretq_s8_u8(vandq_u8(codes, vdupq_n_u8(15)));
}
HWY_INLINE int8x16_t high_codes(uint8x16_t codes) {
  return vreinterpretq_s8_u8(vshrq_n_u8(codes, 4));
}
HWY_INLINE int8x16_t signed_codes(uint8x16_t codes) {
  return vreinterpretq_s8_u8(veorq_u8(codes, vdupq_n_u8(128)));
}

template <size_t kBits>
HWY_INLINE Sixteen unpack(const uint8x16_t* codes) {
  if constexpr (kBits == 4) {
    return {low_codes(codes[0]), high_codes(codes[0]), low_codes(codes[1]), high_codes(codes[1])};
  } else {
    return {signed_codes(codes[0]), signed_codes(codes[1]), signed_codes(codes[2]),
            signed_codes(codes[3])};
  }
}

// Each kind of sums adds one block's products to `sums[row][vector]`.

/// For ARMv8.0. Eight products with codes of 4 bits fit in 16 bits, and so does one with 8 bits.
struct PairSums {
  template <size_t kBits, size_t kRows>
  static HWY_INLINE void add(const uint8x16_t* const (&codes)[2],
                             const InputBlock* const (&rows)[kRows], int32x4_t (&sums)[kRows][2]) {
    LAMINA_UNROLL
    for (size_t v = 0; v < 2; ++v) {
      const Sixteen halves[] = {unpack<kBits>(codes[v]), unpack<kBits>(codes[v] + kBits / 2)};
      LAMINA_UNROLL
      for (size_t r = 0; r < kRows; ++r) {
        int16x8_t left = vdupq_n_s16(0), right = left;
        int32x4_t wide_left = vdupq_n_s32(0), wide_right = wide_left;
        LAMINA_UNROLL
        for (size_t half = 0; half < 2; ++half) {
          const int32x4x4_t words =
              vld4q_dup_s32(reinterpret_cast<const int32_t*>(rows[r]->values) + 4 * half);
          LAMINA_UNROLL
          for (size_t i = 0; i < 4; ++i) {
            const int8x16_t inputs = vreinterpretq_s8_s32(words.val[i]);
            const int8x16_t weights = halves[half].words[i];
            // An input is never -128, so two products of whole bytes fit too.
            const bool starts = kBits == 8 ? i % 2 == 0 : half + i == 0;
            left = starts ? vmull_s8(vget_low_s8(weights), vget_low_s8(inputs))
                          : vmlal_s8(left, vget_low_s8(weights), vget_low_s8(inputs));
            right = starts ? vmull_high_s8(weights, inputs) : vmlal_high_s8(right, weights, inputs);
            if (kBits == 8 && !starts)
              wide_left = vpadalq_s16(wide_left, left), wide_right = vpadalq_s16(wide_right, right);
          }
        }
        sums[r][v] = kBits == 8 ? vaddq_s32(sums[r][v], vpaddq_s32(wide_left, wide_right))
                                : vpadalq_s16(sums[r][v], vpaddq_s16(left, right));
      }
    }
  }
};

struct FourSums {
  template <size_t kBits, size_t kRows>
  static HWY_INLINE void add(const uint8x16_t* const (&codes)[2],
                             const InputBlock* const (&rows)[kRows], int32x4_t (&sums)[kRows][2]) {
    LAMINA_UNROLL
    for (size_t half = 0; half < 2; ++half) {
      int8x16_t inputs[kRows];
      LAMINA_UNROLL
      for (size_t r = 0; r < kRows; ++r) inputs[r] = vld1q_s8(rows[r]->values + 16 * half);
      const Sixteen weights[] = {unpack<kBits>(codes[0] + half * kBits / 2),
                                 unpack<kBits>(codes[1] + half * kBits / 2)};
      add_word<0>(weights, inputs, sums);
    }
  }

 private:
  /// Recurses, since an instruction needs its lane as a constant.
  template <size_t kWord, size_t kRows>
  static HWY_INLINE void add_word(const Sixteen (&weights)[2], const int8x16_t (&inputs)[kRows],
                                  int32x4_t (&sums)[kRows][2]) {
    LAMINA_UNROLL
    for (size_t i = 0; i < 2 * kRows; ++i) {
      int32x4_t sum = sums[i % kRows][i / kRows];
      asm volatile(LAMINA_NEWER_NEON "sdot %0.4s, %1.16b, %2.4b[%c3]"
                   : "+w"(sum)
                   : "w"(weights[i / kRows].words[kWord]), "w"(inputs[i % kRows]), "i"(kWord));
      sums[i % kRows][i / kRows] = sum;
    }
    if constexpr (kWord < 3) add_word<kWord + 1>(weights, inputs, sums);
  }
};

/// Each instruction multiplies two rows by two columns, eight deep. So in place of two rows of four
/// columns, two of its sums are two such squares.
struct SquareSums {
  template <size_t kBits, size_t kRows>
  static HWY_INLINE void add(const uint8x16_t* const (&codes)[2],
                             const InputBlock* const (&rows)[kRows], int32x4_t (&sums)[kRows][2]) {
    LAMINA_UNROLL
    for (size_t half = 0; half < 2; ++half) {
      // Two words of codes in a row hold inputs 0 to 3 and 8 to 11 in their low halves.
      int32x4_t inputs[kRows];
      LAMINA_UNROLL
      for (size_t r = 0; r < kRows; r += 2) {
        const int32x4_t a = vreinterpretq_s32_s8(vld1q_s8(rows[r]->values + 16 * half));
        const int32x4_t b = vreinterpretq_s32_s8(vld1q_s8(rows[r + 1]->values + 16 * half));
        inputs[r] = vuzp1q_s32(a, b);
        inputs[r + 1] = vuzp2q_s32(a, b);
      }
      LAMINA_UNROLL
      for (size_t v = 0; v < 2; ++v) {
        const uint8x16_t* const own = codes[v] + half * kBits / 2;
        LAMINA_UNROLL
        for (size_t i = 0; i < 4; ++i) {
          const size_t square = i % 2;
          const size_t part = i / 2;
          const int8x16_t weights = kBits == 8
                                        ? signed_codes(columns(own[part], own[part + 2], square))
                                    : part == 0 ? low_codes(columns(own[0], own[1], square))
                                                : high_codes(columns(own[0], own[1], square));
          LAMINA_UNROLL
          for (size_t r = 0; r < kRows; r += 2) {
            int32x4_t sum = sums[r + square][v];
            asm volatile(LAMINA_NEWER_NEON "smmla %0.4s, %1.16b, %2.16b"
                         : "+w"(sum)
                         : "w"(inputs[r + part]), "w"(weights));
            sums[r + square][v] = sum;
          }
        }
      }
    }
  }

 private:
  /// The words of a square's two columns.
  static HWY_INLINE uint8x16_t columns(uint8x16_t first, uint8x16_t second, size_t square) {
    const uint32x4_t a = vreinterpretq_u32_u8(first), b = vreinterpretq_u32_u8(second);
    return vreinterpretq_u8_u32(square == 0 ? vzip1q_u32(a, b) : vzip2q_u32(a, b));
  }
};

template <class Wanted, size_t kBits, size_t kRows>
class BlockTile {
 public:
  static HWY_NOINLINE void multiply(PairTile tile) {
    const CodeBlocks& blocks = tile.layout.blocks;
    // The most common form gets a loop without branches.
    if ((kRows == 1 || kRows == kBlockTileRows) && kBits == 4 && blocks.length == kInputBlock &&
        !blocks.has_zero_points) {
      if (blocks.scale_type == ScaleType::Float) return multiply_as<true>(tile, ScaleType::Float);
      if (blocks.scale_type == ScaleType::Half) return multiply_as<true>(tile, ScaleType::Half);
      return multiply_as<true>(tile, ScaleType::BFloat);
    }
    multiply_as<false>(tile, blocks.scale_type);
  }

 private:
  static constexpr bool kSquares = std::is_same_v<Wanted, SquareSums> && kRows % 2 == 0;
  using Sums =
      std::conditional_t<std::is_same_v<Wanted, SquareSums> && !kSquares, FourSums, Wanted>;

  /// Where the lanes of sum `r` of a vector find their column's value.
  template <class V>
  static HWY_INLINE V by_column(V columns, size_t r) {
    const hn::DFromV<V> d;
    if (!kSquares) return columns;
    return r % 2 == 0 ? hn::ConcatLowerLower(d, columns, columns)
                      : hn::ConcatUpperUpper(d, columns, columns);
  }

  /// The same for their row's.
  template <class T>
  static HWY_INLINE auto by_row(const InputBlock* const (&rows)[kRows], T InputBlock::* field,
                                size_t r) {
    const hn::Full128<T> d;
    if (!kSquares) return hn::Set(d, rows[r]->*field);
    const auto first = hn::Set(hn::Full64<T>(), rows[r & ~size_t{1}]->*field);
    return hn::Combine(d, hn::Set(hn::Full64<T>(), rows[r | 1U]->*field), first);
  }

  template <class Body>
  static HWY_INLINE void each_sum(const Body& body) {
    LAMINA_UNROLL
    for (size_t i = 0; i < 2 * kRows; ++i) body(i / 2, i % 2);
  }

  template <bool kIsPlain>
  static HWY_INLINE void multiply_as(PairTile& tile, ScaleType scale_type) {
    CodeLayout layout = tile.layout;
    layout.blocks.scale_type = scale_type;
    const size_t count = divide_rounding_up(layout.depth, kInputBlock);
    const size_t per_scale = kIsPlain ? 1 : layout.blocks.length / kInputBlock;
    const std::byte* const vectors[] = {tile.vectors[0], tile.vectors[1]};
    const uint8x16_t* codes[2];
    for (size_t v = 0; v < 2; ++v)
      codes[v] = reinterpret_cast<const uint8x16_t*>(vectors[v] + layout.codes_offset);
    const InputBlock* rows[kRows];
    LAMINA_UNROLL
    for (size_t r = 0; r < kRows; ++r)
      rows[r] = reinterpret_cast<const InputBlock*>(tile.input + r * tile.row_bytes);
    Floats totals[kRows][2];
    each_sum([&](size_t r, size_t v) LAMINA_INLINE_LAMBDA { totals[r][v] = hn::Zero(kFloats); });
    const size_t distance = 2 * layout.vector_bytes;
    for (size_t block = 0, index = 0; index < count; ++block) {
      const Floats scales[] = {block_scales(layout, vectors[0], block),
                               block_scales(layout, vectors[1], block)};
      const size_t end = std::min(index + per_scale, count);
      do {
        int32x4_t sums[kRows][2];
        if (kIsPlain || (kBits == 4 && !layout.blocks.has_zero_points)) {
          each_sum([&](size_t r, size_t v) LAMINA_INLINE_LAMBDA {
            sums[r][v] = by_row(rows, &InputBlock::zero_term, r).raw;
          });
        } else {
          const Ints shift = hn::Set(kInts, kCodeShift<kBits>);
          const Ints offsets[] = {hn::Sub(shift, block_zero_points(layout, vectors[0], block)),
                                  hn::Sub(shift, block_zero_points(layout, vectors[1], block))};
          each_sum([&](size_t r, size_t v) LAMINA_INLINE_LAMBDA {
            sums[r][v] = hn::Mul(by_column(offsets[v], r), by_row(rows, &InputBlock::sum, r)).raw;
          });
        }
        Sums::template add<kBits>(codes, rows, sums);
        each_sum([&](size_t r, size_t v) LAMINA_INLINE_LAMBDA {
          totals[r][v] = hn::MulAdd(
              hn::ConvertTo(kFloats, Ints(sums[r][v])),
              hn::Mul(by_column(scales[v], r), by_row(rows, &InputBlock::scale, r)), totals[r][v]);
        });
        LAMINA_UNROLL
        for (const InputBlock*& row : rows) ++row;
        LAMINA_UNROLL
        for (const uint8x16_t*& vector : codes) {
          // The same place in the next pair.
          __builtin_prefetch(reinterpret_cast<const std::byte*>(vector) + distance, 0, 2);
          vector += kBits;
        }
      } while (++index < end && !kIsPlain);
    }
    each_sum([&](size_t r, size_t v) LAMINA_INLINE_LAMBDA {
      if constexpr (kSquares) {
        const Floats left = totals[r & ~size_t{1}][v], right = totals[r | 1U][v];
        tile.totals[2 * r + v] = r % 2 == 0 ? hn::ConcatLowerLower(kFloats, right, left)
                                            : hn::ConcatUpperUpper(kFloats, right, left);
      } else {
        tile.totals[2 * r + v] = totals[r][v];
      }
    });
  }
};

}  // namespace
}  // namespace lamina::cpu::HWY_NAMESPACE::products
HWY_AFTER_NAMESPACE();
