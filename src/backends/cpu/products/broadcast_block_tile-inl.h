// The tiles of block_tiles.cpp that broadcast each word of inputs, as x86 does well. Included once
// for each target, after <hwy/highway.h>.
#if defined(LAMINA_CPU_BROADCAST_BLOCK_TILE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LAMINA_CPU_BROADCAST_BLOCK_TILE_INL_H
#undef LAMINA_CPU_BROADCAST_BLOCK_TILE_INL_H
#else
#define LAMINA_CPU_BROADCAST_BLOCK_TILE_INL_H
#endif

#include <algorithm>

#include "cpu/products/byte_dots-inl.h"
#include "cpu/products/vector_pairs-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lamina::cpu::HWY_NAMESPACE::products {
namespace {

constexpr hn::ScalableTag<int16_t> kShorts;

HWY_INLINE Ints low_halves(Ints bytes) { return hn::And(bytes, hn::Set(kInts, 0x0F0F0F0F)); }
HWY_INLINE Ints high_halves(Ints bytes) { return low_halves(hn::ShiftRight<4>(bytes)); }

/// Sums pairs of products in 16 bits. With codes of 4 bits, a whole block's cannot overflow, since
/// 16 * 15 * 127 is 30,480. Those of 8 bits are taken a half at a time.
struct PairSums {
  static constexpr bool kTakesWholeBytes = false;

  static HWY_INLINE Ints add(Ints codes, Ints inputs, Ints sums) {
#if HWY_TARGET == HWY_AVX3
    const hn::Vec<decltype(kShorts)> pairs{_mm512_maddubs_epi16(codes.raw, inputs.raw)};
#elif HWY_TARGET == HWY_AVX2
    const hn::Vec<decltype(kShorts)> pairs{_mm256_maddubs_epi16(codes.raw, inputs.raw)};
#elif HWY_TARGET == HWY_SSSE3
    const hn::Vec<decltype(kShorts)> pairs{_mm_maddubs_epi16(codes.raw, inputs.raw)};
#else
    const auto a = hn::BitCast(kShorts, codes);
    const auto b = hn::BitCast(kShorts, inputs);
    const auto pairs =
        hn::Add(hn::Mul(hn::And(a, hn::Set(kShorts, 15)), hn::ShiftRight<8>(hn::ShiftLeft<8>(b))),
                hn::Mul(hn::ShiftRight<8>(a), hn::ShiftRight<8>(b)));
#endif
    return in_register(hn::BitCast(kInts, hn::Add(hn::BitCast(kShorts, sums), pairs)));
  }

  static HWY_INLINE Ints widened(Ints sums, int16_t factor) {
    Ints odd = hn::Zero(kInts);
    const Ints even = hn::ReorderWidenMulAccumulate(kInts, hn::BitCast(kShorts, sums),
                                                    hn::Set(kShorts, factor), hn::Zero(kInts), odd);
    return hn::RearrangeToOddPlusEven(even, odd);
  }
};

#if LAMINA_HAS_BYTE_DOTS
struct FourSums {
  static constexpr bool kTakesWholeBytes = true;

  static HWY_INLINE Ints add(Ints codes, Ints inputs, Ints sums) {
    return add_byte_dots(codes, inputs, sums);
  }
};
#endif

template <class Sums, size_t kBits, size_t kRows>
class BlockTile {
 public:
  static HWY_NOINLINE void multiply(PairTile tile) {
    const CodeLayout layout = tile.layout;
    const size_t count = divide_rounding_up(layout.depth, kInputBlock);
    const size_t per_scale = layout.blocks.length / kInputBlock;
    const Ints* codes[2];
    for (size_t v = 0; v < 2; ++v)
      codes[v] = reinterpret_cast<const Ints*>(tile.vectors[v] + layout.codes_offset);
    const InputBlock* rows[kRows];
    LAMINA_UNROLL
    for (size_t r = 0; r < kRows; ++r)
      rows[r] = reinterpret_cast<const InputBlock*>(tile.input + r * tile.row_bytes);
    // With enough registers, the totals stay in them.
    Floats held[2 * kRows];
    Floats* const totals = kManyRegisters ? held : tile.totals;
    each_sum([&](size_t r, size_t v)
                 LAMINA_INLINE_LAMBDA { totals[2 * r + v] = hn::Zero(kFloats); });
    for (size_t block = 0, index = 0; index < count; ++block) {
      for (const size_t end = std::min(index + per_scale, count); index < end; ++index) {
        tile.fetch_ahead();
        Ints sums[kRows][2];
        sum_block(tile, layout, block, codes, rows, sums);
        const Floats scales[2] = {block_scales(layout, tile.vectors[0], block),
                                  block_scales(layout, tile.vectors[1], block)};
        each_sum([&](size_t r, size_t v) LAMINA_INLINE_LAMBDA {
          Floats& total = totals[2 * r + v];
          total = hn::MulAdd(hn::ConvertTo(kFloats, sums[r][v]),
                             hn::Mul(scales[v], hn::Set(kFloats, rows[r]->scale)), total);
        });
        LAMINA_UNROLL
        for (const InputBlock*& row : rows) ++row;
        for (const Ints*& vector : codes) vector += kSteps;
      }
    }
    each_sum([&](size_t r, size_t v)
                 LAMINA_INLINE_LAMBDA { tile.totals[2 * r + v] = totals[2 * r + v]; });
  }

 private:
  using Rows = const InputBlock* [kRows];
  using Tile = Ints[kRows][2];
  static constexpr size_t kSteps = kInputBlock * kBits / 32;

  template <class Body>
  static HWY_INLINE void each_sum(const Body& body) {
    LAMINA_UNROLL
    for (size_t i = 0; i < 2 * kRows; ++i) body(i / 2, i % 2);
  }

  static HWY_INLINE void sum_block(const PairTile& tile, const CodeLayout& layout, size_t block,
                                   const Ints* const (&codes)[2], const Rows& rows, Tile& sums) {
    if constexpr (Sums::kTakesWholeBytes) {
      with_zero_terms(tile, layout, block, rows,
                      [&](size_t r, size_t v, Ints term)
                          LAMINA_INLINE_LAMBDA { sums[r][v] = term; });
      accumulate(codes, rows, sums, [](Ints bytes) LAMINA_INLINE_LAMBDA { return bytes; });
    } else {
      Tile pairs;
      const auto sum_halves = [&](auto half) LAMINA_INLINE_LAMBDA {
        each_sum([&](size_t r, size_t v) LAMINA_INLINE_LAMBDA { pairs[r][v] = hn::Zero(kInts); });
        accumulate(codes, rows, pairs, half);
      };
      sum_halves([](Ints bytes) LAMINA_INLINE_LAMBDA { return low_halves(bytes); });
      with_zero_terms(tile, layout, block, rows,
                      [&](size_t r, size_t v, Ints term) LAMINA_INLINE_LAMBDA {
                        sums[r][v] = hn::Add(Sums::widened(pairs[r][v], 1), term);
                      });
      if constexpr (kBits == 8) {
        sum_halves([](Ints bytes) LAMINA_INLINE_LAMBDA { return high_halves(bytes); });
        each_sum([&](size_t r, size_t v) LAMINA_INLINE_LAMBDA {
          sums[r][v] = hn::Add(sums[r][v], Sums::widened(pairs[r][v], 16));
        });
      }
    }
  }

  /// Calls `use(row, vector, term)` with what the zero points add to each sum.
  template <class Use>
  static HWY_INLINE void with_zero_terms(const PairTile& tile, const CodeLayout& layout,
                                         size_t block, const Rows& rows, const Use& use) {
    if (HWY_LIKELY(!layout.blocks.has_zero_points)) {
      return each_sum([&](size_t r, size_t v)
                          LAMINA_INLINE_LAMBDA { use(r, v, hn::Set(kInts, rows[r]->zero_term)); });
    }
    const Ints negated[2] = {hn::Neg(block_zero_points(layout, tile.vectors[0], block)),
                             hn::Neg(block_zero_points(layout, tile.vectors[1], block))};
    each_sum([&](size_t r, size_t v) LAMINA_INLINE_LAMBDA {
      use(r, v, hn::Mul(negated[v], hn::Set(kInts, rows[r]->sum)));
    });
  }

  /// `operand` gives what to multiply of a word of 8-bit codes.
  template <class Operand>
  static HWY_INLINE void accumulate(const Ints* const (&codes)[2], const Rows& rows, Tile& sums,
                                    const Operand& operand) {
    const auto add = [&](size_t first, Ints left, Ints right) LAMINA_INLINE_LAMBDA {
      LAMINA_UNROLL
      for (size_t r = 0; r < kRows; ++r) {
        const Ints inputs = broadcast_word(rows[r]->values + first);
        sums[r][0] = Sums::add(left, inputs, sums[r][0]);
        sums[r][1] = Sums::add(right, inputs, sums[r][1]);
      }
    };
    const auto take_step = [&](size_t step) LAMINA_INLINE_LAMBDA {
      if constexpr (kBits == 4) {
        add(8 * step, low_halves(codes[0][step]), low_halves(codes[1][step]));
        add(8 * step + 4, high_halves(codes[0][step]), high_halves(codes[1][step]));
      } else {
        add(4 * step, operand(codes[0][step]), operand(codes[1][step]));
        add(4 * step + 4, operand(codes[0][step + 1]), operand(codes[1][step + 1]));
      }
    };
    if constexpr (Sums::kTakesWholeBytes) {
      LAMINA_UNROLL
      for (size_t step = 0; step < kSteps; step += kBits / 4) take_step(step);
    } else {
      // Unrolled, the compiler would unpack all of the steps first, and spill.
#pragma GCC unroll 1
      for (size_t step = 0; step < kSteps; step += kBits / 4) take_step(step);
    }
  }
};

}  // namespace
}  // namespace lamina::cpu::HWY_NAMESPACE::products
HWY_AFTER_NAMESPACE();

#endif
