// Products of floats with 16-bit floats or with codes. A few rows decode each weight as they use
// it. For more, a panel is expanded in scratch and goes to the float tiles.

#include <algorithm>

#include "cpu/products/panel.h"

#include "cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/products/compressed_tiles.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "cpu/products/vector_pairs-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lamina::cpu::HWY_NAMESPACE::products {
namespace {

// A decoder reads one vector of columns. `decode` calls `use(k, weights)` for each of the `kStep`
// weights from `depth` on. They lack their block's scale.

template <bool kIsBFloat>
struct HalfDecoder {
  static constexpr size_t kStep = 4;
  static constexpr bool kHasScales = false;
  const uint16_t* values;

  HWY_INLINE HalfDecoder(const CodeLayout& /*layout*/, const std::byte* vector, size_t /*block*/)
      : values(reinterpret_cast<const uint16_t*>(vector)) {}

  template <class Use>
  HWY_INLINE void decode(size_t depth, const Use& use) const {
    LAMINA_UNROLL
    for (size_t k = 0; k < kStep; ++k)
      use(k, load_halves<kIsBFloat>(values + (depth + k) * kLanes));
  }
};

/// A code that is laid over the right bits of a power of two is added to it, which saves a shift
/// and a conversion.
template <size_t kBits>
struct CodeDecoder {
  static constexpr size_t kStep = 32 / kBits;
  static constexpr bool kHasScales = true;
  static constexpr size_t kFields = kStep / 2;
  const int32_t* words;
  Floats offsets[kFields];

  static HWY_INLINE Floats power(size_t field) {
    return hn::Set(kFloats, static_cast<float>(1U << (23 - field * kBits)));
  }

  HWY_INLINE CodeDecoder(const CodeLayout& layout, const std::byte* vector, size_t block)
      : words(reinterpret_cast<const int32_t*>(vector + layout.codes_offset)) {
    const Floats zero_points = hn::ConvertTo(kFloats, block_zero_points(layout, vector, block));
    LAMINA_UNROLL
    for (size_t field = 0; field < kFields; ++field)
      offsets[field] = hn::Add(power(field), zero_points);
  }

  template <class Use>
  HWY_INLINE void decode(size_t depth, const Use& use) const {
    const Ints word = hn::LoadU(kInts, words + depth / kStep * kLanes);
    LAMINA_UNROLL
    for (size_t place = 0; place < kStep; ++place) {
      const size_t field = place % kFields;
      const Ints mask =
          hn::Set(kInts, static_cast<int32_t>(((1U << kBits) - 1) << (field * kBits)));
      const Ints sum = hn::OrAnd(hn::BitCast(kInts, power(field)),
                                 place < kFields ? word : hn::ShiftRight<16>(word), mask);
      use(kBits == 4 ? place % 2 * 4 + place / 2 : place,
          hn::Sub(hn::BitCast(kFloats, sum), offsets[field]));
    }
  }
};

template <class Decoder, size_t kRows>
HWY_NOINLINE void multiply_decoding(PairTile tile) {
  // So few sums would wait on each other, so odd depths get a set of their own.
  constexpr size_t kSets = kRows <= 2 ? 2 : 1;
  const CodeLayout layout = tile.layout;
  for (size_t block = 0, depth = 0; depth < layout.depth; ++block) {
    const Decoder decoders[2] = {{layout, tile.vectors[0], block},
                                 {layout, tile.vectors[1], block}};
    Floats sums[kSets * kRows * 2];
    LAMINA_UNROLL
    for (Floats& sum : sums) sum = hn::Zero(kFloats);
    for (const size_t end = std::min(depth + layout.blocks.length, layout.depth); depth < end;
         depth += Decoder::kStep) {
      if (depth % kInputBlock == 0) tile.fetch_ahead();
      LAMINA_UNROLL
      for (size_t v = 0; v < 2; ++v) {
        decoders[v].decode(depth, [&](size_t k, Floats weights) LAMINA_INLINE_LAMBDA {
          LAMINA_UNROLL
          for (size_t r = 0; r < kRows; ++r) {
            const float input =
                reinterpret_cast<const float*>(tile.input + r * tile.row_bytes)[depth + k];
            Floats& sum = sums[(k % kSets * kRows + r) * 2 + v];
            sum = in_register(hn::MulAdd(hn::Set(kFloats, input), weights, sum));
          }
        });
      }
    }
    LAMINA_UNROLL
    for (size_t i = 0; i < 2 * kRows; ++i) {
      const Floats sum = kSets == 2 ? hn::Add(sums[i], sums[(kSets - 1) * 2 * kRows + i]) : sums[i];
      tile.totals[i] =
          Decoder::kHasScales
              ? hn::MulAdd(sum, block_scales(layout, tile.vectors[i % 2], block), tile.totals[i])
              : sum;
    }
  }
}

/// Writes a vector's weights as floats, `step` apart. The last step in depth may pass the end.
template <class Decoder>
void expand_vector(const CodeLayout layout, const std::byte* vector, float* to, size_t step) {
  for (size_t block = 0, depth = 0; depth < layout.depth; ++block) {
    const Decoder decoder(layout, vector, block);
    const Floats scales =
        Decoder::kHasScales ? block_scales(layout, vector, block) : hn::Zero(kFloats);
    for (const size_t end = std::min(depth + layout.blocks.length, layout.depth); depth < end;
         depth += Decoder::kStep) {
      decoder.decode(depth, [&](size_t k, Floats weights) LAMINA_INLINE_LAMBDA {
        hn::Store(Decoder::kHasScales ? hn::Mul(weights, scales) : weights, kFloats,
                  to + (depth + k) * step);
      });
    }
  }
}

template <class Decoder>
void multiply_compressed(const PanelProduct& product) {
  const CodeLayout& layout = *product.codes;
  if (product.decodes && layout.depth % Decoder::kStep == 0) {
    static constexpr void (*kTiles[kMostDecodingRows])(PairTile) = {
        multiply_decoding<Decoder, 1>, multiply_decoding<Decoder, 2>, multiply_decoding<Decoder, 3>,
        multiply_decoding<Decoder, 4>};
    return multiply_by_pairs(product, product.windows.pixel_step * sizeof(float), kTiles);
  }
  for (size_t v = 0; v < product.vectors; ++v) {
    expand_vector<Decoder>(
        layout, static_cast<const std::byte*>(product.weights) + v * layout.vector_bytes,
        reinterpret_cast<float*>(product.work) + v * kLanes, product.vectors * kLanes);
  }
  PanelProduct expanded = product;
  expanded.weights = product.work;
  multiply_floats(expanded);
}

}  // namespace

void multiply_halves(const PanelProduct& product) {
  multiply_compressed<HalfDecoder<false>>(product);
}
void multiply_bfloats(const PanelProduct& product) {
  multiply_compressed<HalfDecoder<true>>(product);
}
void multiply_codes4(const PanelProduct& product) { multiply_compressed<CodeDecoder<4>>(product); }
void multiply_codes8(const PanelProduct& product) { multiply_compressed<CodeDecoder<8>>(product); }

}  // namespace lamina::cpu::HWY_NAMESPACE::products
HWY_AFTER_NAMESPACE();
