// Walks a product's pixels a tile at a time. Included once for each target, after <hwy/highway.h>.
#if defined(LAMINA_CPU_TILE_CURSOR_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LAMINA_CPU_TILE_CURSOR_INL_H
#undef LAMINA_CPU_TILE_CURSOR_INL_H
#else
#define LAMINA_CPU_TILE_CURSOR_INL_H
#endif

#include <algorithm>

#include "cpu/products/panel.h"
#include "cpu/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lamina::cpu::HWY_NAMESPACE::products {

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

}  // namespace lamina::cpu::HWY_NAMESPACE::products
HWY_AFTER_NAMESPACE();

#endif
