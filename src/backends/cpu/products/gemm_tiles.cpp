// The register tiles of every matrix product and dense convolution.
#include "cpu/products/gemm_tiles.h"

#include <algorithm>

#include "cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/products/gemm_tiles.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "cpu/products/epilogue-inl.h"

// Either has the kinds of products, and `accumulate_tile`.
#if HWY_ARCH_ARM_A64
#include "cpu/products/neon_products-inl.h"
#else
#include "cpu/products/broadcast_products-inl.h"
#endif

HWY_BEFORE_NAMESPACE();
namespace lamina::cpu::HWY_NAMESPACE::products {
namespace {

constexpr bool kManyRegisters =
    has_32_registers(HWY_TARGET == HWY_AVX3 ? InstructionSet::Avx512 : InstructionSet::Baseline);

/// Whether sums of these products still lack the terms of the zero points.
template <class Products>
constexpr bool kOfBytes = sizeof(typename Products::Input) == 1;

/// The most pixels in a tile. Two multipliers with a latency of four need at least eight sums. Of
/// 32 registers, 6 x 4 hold sums. Of 16, twelve can (6 x 2 or 4 x 3), but three vectors of integer
/// weights and a product in flight leave room for only 3 x 3.
template <class Products>
constexpr size_t tile_pixels(size_t vectors) {
  if (Products::kSingleRow) return 1;
  if (kManyRegisters || vectors < 3) return 6;
  return Products::kDepthStep == 1 ? 4 : 3;
}

/// How far a panel's product has come.
struct Cursor {
  const void* input;
  size_t column;
  size_t output;
  const std::byte* prefetch;
  const int32_t* window_sums = nullptr;  ///< For bytes, if the weights have zero points.
};

/// Points at the pixels of the next tile, and returns how many tiles, at most `tiles`, lie at even
/// distances from there: those within a line, or else the one that crosses into the next.
template <class Input, size_t kPixels>
HWY_INLINE size_t take_tiles(const Windows& windows, Cursor& cursor, size_t tiles,
                             const Input* (&pixels)[kPixels]) {
  const auto* input = static_cast<const Input*>(cursor.input);
  const size_t step = windows.pixel_step;
  const auto to_next_line = static_cast<ptrdiff_t>(windows.line_step - windows.line_pixels * step);
  tiles = std::clamp<size_t>((windows.line_pixels - cursor.column) / kPixels, 1, tiles);
  const auto advance = [&](size_t count) LAMINA_INLINE_LAMBDA {
    input += count * step;
    cursor.column += count;
    if (cursor.column == windows.line_pixels) {
      input += to_next_line;
      cursor.column = 0;
    }
  };
  LAMINA_UNROLL
  for (const Input*& pixel : pixels) {
    pixel = opaque(input);
    advance(1);
  }
  advance((tiles - 1) * kPixels);
  cursor.input = input;
  return tiles;
}

template <class Place>
HWY_INLINE void finish(Floats (&sums)[Place::kSize], const PanelProduct& product,
                       const Place& place) {
  finish_floats(sums, *product.epilogue, product.destination, place);
}

template <class Place>
HWY_INLINE void finish(Ints (&sums)[Place::kSize], const PanelProduct& product,
                       const Place& place) {
  if (product.epilogue->format == Format::Int32) {
    store_tile<int32_t>(product.destination.data, place,
                        [&](size_t i) LAMINA_INLINE_LAMBDA { return sums[i]; });
    return;
  }
  Floats floats[Place::kSize];
  LAMINA_UNROLL
  for (size_t i = 0; i < Place::kSize; ++i) floats[i] = hn::ConvertTo(kFloats, sums[i]);
  requantize(floats, *product.epilogue, product.destination, place);
}

/// In a shallow product, the instructions around the inner loop decide the speed, so all that does
/// not change from tile to tile is worked out before.
template <class Products, size_t kPixels, size_t kVectors, class Access>
HWY_NOINLINE void multiply_tiles(const PanelProduct& product, Access access, Cursor& cursor,
                                 size_t tiles) {
  using Sums = typename Products::Sums;
  using Place = TilePlace<kPixels, kVectors, Access>;
  Place place{access, product.first_channel, cursor.output + product.first_channel,
              product.output_step, product.channel_count - kLanes};
  Sums biases[kVectors];
  LAMINA_UNROLL
  for (size_t v = 0; v < kVectors; ++v) {
    const auto* values = static_cast<const typename Products::Bias*>(product.biases);
    biases[v] = values == nullptr ? hn::Zero(hn::DFromV<Sums>()) : place.per_channel(values, v);
    if constexpr (kOfBytes<Products>) biases[v] = Products::centre_inputs(product, v, biases[v]);
  }
  cursor.output += tiles * kPixels * product.output_step;
  const std::byte* prefetch = cursor.prefetch;
  while (tiles > 0) {
    const typename Products::Input* pixels[kPixels];
    size_t even = take_tiles(product.windows, cursor, tiles, pixels);
    tiles -= even;
    for (size_t offset = 0; even > 0; --even, offset += kPixels * product.windows.pixel_step) {
      Sums sums[Place::kSize];
      // Read from memory each time, or the biases would claim registers that the sums need.
      const Sums* initial = opaque(&biases[0]);
      LAMINA_UNROLL
      for (size_t i = 0; i < Place::kSize; ++i) sums[i] = initial[i % kVectors];
      accumulate_tile<Products>(*opaque(&product), pixels, offset, prefetch, sums);
      if constexpr (kOfBytes<Products>) {
        Products::template centre_weights<kPixels>(product, cursor.window_sums, sums);
      }
      finish(sums, product, place);
      place.first += kPixels * place.pixel_step;
    }
  }
  cursor.prefetch = prefetch;
}

/// One tile of at most kMost pixels.
template <class Products, size_t kMost, size_t kVectors>
HWY_INLINE void multiply_rest(const PanelProduct& product, Cursor& cursor, size_t pixels) {
  if (pixels == kMost) {
    multiply_tiles<Products, kMost, kVectors>(product, WholeVectors{}, cursor, 1);
  } else if constexpr (kMost > 1) {
    multiply_rest<Products, kMost - 1, kVectors>(product, cursor, pixels);
  }
}

template <class Products, size_t kVectors>
void multiply_wide(const PanelProduct& product, Cursor& cursor) {
  constexpr size_t kPixels = tile_pixels<Products>(kVectors);
  size_t tiles = product.pixels / kPixels;
  size_t rest = product.pixels % kPixels;
  // A last tile that is too small to fill the pipelines takes pixels from the one before it.
  const bool share = tiles > 0 && rest > 0 && rest <= kPixels / 2;
  if (share) {
    --tiles;
    rest += kPixels;
  }
  if (tiles > 0)
    multiply_tiles<Products, kPixels, kVectors>(product, WholeVectors{}, cursor, tiles);
  if constexpr (kPixels > 1) {
    const size_t first = share ? rest / 2 : 0;
    for (const size_t pixels : {first, rest - first}) {
      multiply_rest<Products, kPixels - 1, kVectors>(product, cursor, pixels);
    }
  }
}

template <class Products, size_t kMostVectors>
HWY_INLINE void multiply_up_to(const PanelProduct& product, Cursor& cursor) {
  if (product.vectors == kMostVectors) {
    multiply_wide<Products, kMostVectors>(product, cursor);
  } else if constexpr (kMostVectors > 1) {
    multiply_up_to<Products, kMostVectors - 1>(product, cursor);
  }
}

template <class Products>
void multiply_narrow(const PanelProduct& product, Cursor& cursor) {
  constexpr size_t kPixels = tile_pixels<Products>(1);
  const PartVector access{product.channel_count};
  multiply_tiles<Products, kPixels, 1>(product, access, cursor, product.pixels / kPixels);
  multiply_tiles<Products, 1, 1>(product, access, cursor, product.pixels % kPixels);
}

template <class Products>
void multiply_panel(const PanelProduct& product) {
  Cursor cursor{product.input, product.column, 0, product.prefetch};
  if constexpr (kOfBytes<Products>) cursor.window_sums = Products::window_sums(product);
  if (product.channel_count < kLanes) {
    multiply_narrow<Products>(product, cursor);
  } else {
    constexpr size_t kWidest = Products::kSingleRow ? kSingleRowVectors : kManyRegisters ? 4 : 3;
    multiply_up_to<Products, kWidest>(product, cursor);
  }
}

}  // namespace

MultiplyPanel panel_kernel([[maybe_unused]] InstructionSet set, OperandTypes operands) {
  if (operands == OperandTypes::Float) return multiply_panel<FloatProducts>;
#if HWY_TARGET == HWY_AVX3
  if (set == InstructionSet::Avx512Vnni) {
    return operands == OperandTypes::Int16 ? multiply_panel<VnniProducts<int16_t>>
                                           : multiply_panel<VnniProducts<int8_t>>;
  }
#elif HWY_ARCH_ARM_A64
  if (operands == OperandTypes::Bytes) {
    return set == InstructionSet::I8mm ? multiply_panel<MatrixProducts>
                                       : multiply_panel<DotProducts>;
  }
#endif
  return operands == OperandTypes::Int16 ? multiply_panel<IntegerProducts<int16_t>>
                                         : multiply_panel<IntegerProducts<int8_t>>;
}

}  // namespace lamina::cpu::HWY_NAMESPACE::products
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lamina::cpu {

MultiplyPanel panel_kernel(InstructionSet set, OperandTypes operands) {
  return LAMINA_FOR_TARGET(set, products::panel_kernel)(set, operands);
}

}  // namespace lamina::cpu
#endif
