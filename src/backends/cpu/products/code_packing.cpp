// Packs 4-bit and 8-bit codes, from either orientation, without widening them on the way.

#include <algorithm>
#include <bit>
#include <cstring>

#include "cpu/products/packing.h"
#include "cpu/simd/move.h"
#include "lamina/half.h"

namespace lamina::cpu {
namespace {

using FourWords [[gnu::vector_size(16)]] = uint32_t;

/// One vector of columns. A word holds a step in depth of one column, in order.
template <size_t kBits>
class CodePacker {
 public:
  CodePacker(const PanelPacking& panel, size_t vector)
      : panel_(panel),
        source_(panel.source),
        columns_(panel.columns_of(vector)),
        to_(panel.to + vector * panel.codes.vector_bytes),
        words_(reinterpret_cast<uint32_t*>(to_ + panel.codes.codes_offset)) {}

  void pack() const {
    pack_parameters();
    const size_t steps = round_up(panel_.codes.depth, kInputBlock) / kPerWord;
    const size_t done = source_.depth_step == 1 ? transpose_words() : transpose_codes();
    for (size_t step = done; step < steps; ++step) {
      for (size_t lane = 0; lane < columns_.size(); ++lane)
        words_[step * panel_.lanes() + lane] = gather_word(step, lane);
    }
    finish_words(steps * panel_.lanes());
  }

 private:
  static constexpr size_t kPerWord = 32 / kBits;
  static constexpr size_t kPerByte = 8 / kBits;
  static constexpr uint32_t kMask = (1U << kBits) - 1;
  static constexpr uint32_t kSign = 1U << (kBits - 1);

  bool is_signed() const { return source_.format == Format::Int8; }

  const std::byte* code_at(size_t depth, size_t lane) const {
    return static_cast<const std::byte*>(source_.data) + index_of(depth, lane) / kPerByte;
  }

  size_t index_of(size_t depth, size_t lane) const {
    return depth * source_.depth_step + (columns_.begin + lane) * source_.column_step;
  }

  void put_scale(size_t index, float scale) const {
    const ScaleType type = panel_.codes.blocks.scale_type;
    if (type == ScaleType::Float) {
      reinterpret_cast<float*>(to_)[index] = scale;
    } else {
      reinterpret_cast<uint16_t*>(to_)[index] =
          type == ScaleType::Half ? Half(scale).bits
                                  : static_cast<uint16_t>(std::bit_cast<uint32_t>(scale) >> 16U);
    }
  }

  void pack_parameters() const {
    const CodeLayout& layout = panel_.codes;
    const size_t blocks = divide_rounding_up(layout.depth, layout.blocks.length);
    // With one column, either orientation has the same order.
    const bool by_column = source_.depth_step == 1;
    auto* const zeros = reinterpret_cast<uint8_t*>(to_ + layout.zeros_offset);
    for (size_t block = 0; block < blocks; ++block) {
      for (size_t lane = 0; lane < columns_.size(); ++lane) {
        const size_t column = columns_.begin + lane;
        const size_t from = by_column ? column * blocks + block : block * panel_.columns + column;
        const size_t to = block * panel_.lanes() + lane;
        put_scale(to, source_.block_scales != nullptr ? source_.block_scales[from] : 1);
        if (layout.blocks.has_zero_points)
          zeros[to] =
              static_cast<uint8_t>(source_.block_zero_points[from] + (is_signed() ? kSign : 0));
      }
    }
  }

  // These two do as many steps as lie in whole bytes, and return how many.

  size_t transpose_words() const {
    const size_t steps = panel_.codes.depth / kPerWord;
    if (source_.column_step % kPerByte != 0 || steps == 0) return 0;
    move_kernels(panel_.set)
        .transpose({code_at(0, 0), static_cast<ptrdiff_t>(source_.column_step / kPerByte),
                    reinterpret_cast<std::byte*>(words_),
                    static_cast<ptrdiff_t>(panel_.lanes() * sizeof(uint32_t)), columns_.size()},
                   steps, sizeof(uint32_t));
    return steps;
  }

  size_t transpose_codes() const {
    if ((source_.depth_step | columns_.begin | columns_.size()) % kPerByte != 0) return 0;
    const size_t steps = panel_.codes.depth / kPerWord;
    for (size_t step = 0; step < steps; ++step) {
      for (size_t lane = 0; lane < columns_.size(); lane += kPerWord) {
        if (lane + kPerWord <= columns_.size()) {
          transpose_square(step, lane, std::integral_constant<size_t, kPerWord>());
        } else {
          transpose_square(step, lane, columns_.size() - lane);
        }
      }
    }
    return steps;
  }

  /// Exchanges ever smaller corners of a square of codes. A `count` of columns that is known at
  /// compile time turns the copies into single moves.
  template <class Count>
  void transpose_square(size_t step, size_t lane, Count count) const {
    uint32_t rows[kPerWord]{};
#pragma GCC unroll 8
    for (size_t row = 0; row < kPerWord; ++row)
      std::memcpy(&rows[row], code_at(step * kPerWord + row, lane), count / kPerByte);
#pragma GCC unroll 3
    for (size_t half = kPerWord / 2; half > 0; half /= 2) {
      const uint32_t low_parts = UINT32_MAX / ((1U << (half * kBits)) + 1);
#pragma GCC unroll 8
      for (size_t row = 0; row < kPerWord; ++row) {
        if ((row & half) != 0) continue;
        const uint32_t change = ((rows[row] >> (half * kBits)) ^ rows[row + half]) & low_parts;
        rows[row] ^= change << (half * kBits);
        rows[row + half] ^= change;
      }
    }
    std::memcpy(words_ + step * panel_.lanes() + lane, rows, count * sizeof(uint32_t));
  }

  uint32_t gather_word(size_t step, size_t lane) const {
    uint32_t word = 0;
    for (size_t i = 0, depth = step * kPerWord; i < kPerWord && depth < panel_.codes.depth;
         ++i, ++depth) {
      const uint32_t byte = std::to_integer<uint32_t>(*code_at(depth, lane));
      word |= ((byte >> (index_of(depth, lane) % kPerByte * kBits)) & kMask) << (i * kBits);
    }
    return word;
  }

  /// Makes the codes unsigned, and interleaves the two halves of a word of 4-bit ones.
  void finish_words(size_t count) const {
    const uint32_t signs = is_signed() ? UINT32_MAX / kMask * kSign : 0;
    for (uint32_t* four = words_; four != words_ + count; four += 4) {
      FourWords words;
      std::memcpy(&words, four, sizeof words);
      words ^= signs;
      if constexpr (kBits == 4) {
        const FourWords middle_bytes = (words ^ (words >> 8)) & 0x0000FF00;
        words ^= middle_bytes ^ (middle_bytes << 8);
        const FourWords middle_codes = (words ^ (words >> 4)) & 0x00F000F0;
        words ^= middle_codes ^ (middle_codes << 4);
      }
      std::memcpy(four, &words, sizeof words);
    }
  }

  const PanelPacking& panel_;
  const WeightSource& source_;
  Interval columns_;
  std::byte* to_;
  uint32_t* words_;
};

}  // namespace

void pack_codes(const PanelPacking& panel) {
  for (size_t vector = 0; vector < panel.vectors.size(); ++vector) {
    if (weight_bits(panel.kernel.operands) == 4) {
      CodePacker<4>(panel, vector).pack();
    } else {
      CodePacker<8>(panel, vector).pack();
    }
  }
}

}  // namespace lamina::cpu
