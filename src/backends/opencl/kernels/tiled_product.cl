// A filter whose work-groups take GROUP_ROWS by GROUP_COLUMNS tiles. They stage the input and the
// weights in local memory, so that a group reads each from global memory once.

#include "direct.cl"
#include "cells.cl"

#define GROUP_SIZE (GROUP_ROWS * GROUP_COLUMNS)
#define BLOCK_PIXELS (GROUP_ROWS * TILE_PIXELS)
/// Four work-items stage a pixel, four cells each. A work-item does so for two or four pixels.
#define PIXELS_AT_ONCE (GROUP_SIZE / 4)
#if BLOCK_PIXELS == 2 * PIXELS_AT_ONCE
#define EACH_STAGED(DO) DO(0) DO(1)
#else
#define EACH_STAGED(DO) DO(0) DO(1) DO(2) DO(3)
#endif

/// Sums of products of cells.
struct Partial {
  Cell8 sums[TILE_PIXELS];
#if DOT_PRODUCT
  /// Of the bytes alone, and how many there were, from which the zero points' part follows.
  uint inputs[TILE_PIXELS];
  uint8 weights;
  uint count;
#endif
};

void stage_pixel(local Cell4 (*inputs)[BLOCK_PIXELS / 4 + 1], int cell, int pixel, Cell4 cells) {
  ((local Cell*)inputs[cell])[pixel] = cells.s0;
  ((local Cell*)inputs[cell + 1])[pixel] = cells.s1;
  ((local Cell*)inputs[cell + 2])[pixel] = cells.s2;
  ((local Cell*)inputs[cell + 3])[pixel] = cells.s3;
}

void add_cell(struct Partial* partial, local const Cell4* inputs, Cell8 w) {
#if TILE_PIXELS == 8
  const Cell8 x = (Cell8)(inputs[0], inputs[1]);
#else
  const Cell4 x = inputs[0];
#endif
#define ADD_PRODUCTS(i) partial->sums[i] = multiply_cells(x.s##i, w, partial->sums[i]);
  EACH_PIXEL(ADD_PRODUCTS)
#if DOT_PRODUCT
#define ADD_INPUTS(i) partial->inputs[i] += DOT(x.s##i, ONES);
  EACH_PIXEL(ADD_INPUTS)
  partial->weights = multiply_cells(ONES, w, partial->weights);
  partial->count += CELL_DEPTH;
#endif
}

kernel __attribute__((reqd_work_group_size(GROUP_SIZE, 1, 1))) void tiled_product(
    FILTER_PARAMETERS) {
  // The longer rows, and the two halves of the weights, keep neighbours in different banks.
  local Cell4 inputs[kStagedCells][BLOCK_PIXELS / 4 + 1];
  local Cell4 staged[kStagedCells][2][GROUP_COLUMNS];
  const int block = group_index();
  if (block >= items / GROUP_SIZE) return;
  const int member = (int)get_local_id(0);
  const int row = member / GROUP_COLUMNS;
  const int column = member % GROUP_COLUMNS;
  const struct Place place = place_of(&p, block, GROUP_ROWS, GROUP_COLUMNS, row, column);
  const struct Pixels pixels =
      pixels_at(&p, place.first_pixel - row * TILE_PIXELS + member / 4 + LANES * PIXELS_AT_ONCE);
  global const Element* const data = input + place.batch.y + place.group * p.depth;
  struct Weights weights = weights_of(&p, &place, filter, zeros, scales);

  struct Tile tile;
  fill(&tile, 0);
  struct Partial partial = {{0}};
  float8 factors = 1;
#if HALVES
  // These are powers of two, so negating the exponent inverts one exactly.
  const float8 units = vload8(0, scales + place.channel);
  factors = as_float8(0x7F000000 - as_int8(units));
#endif

  for (int tap = 0; tap < p.y.size * p.x.size; ++tap, weights.data += p.depth * weights.stride) {
    const Ints at =
        input_offsets(&p, pixels.samples, sources(p.y, p.transposed, pixels.ys, tap / p.x.size),
                      sources(p.x, p.transposed, pixels.xs, tap % p.x.size));
    for (int k = 0; k < p.depth; k += kStagedCells * CELL_DEPTH) {
#define STAGE(i)                                                       \
  stage_pixel(inputs, member % 4 * 4, member / 4 + i * PIXELS_AT_ONCE, \
              input_cells(data, at.s##i, k + member % 4 * 4 * CELL_DEPTH, &p));
      EACH_STAGED(STAGE)
      for (int cell = row; cell < kStagedCells; cell += GROUP_ROWS) {
        const Cell8 cells = weight_cells(&weights, k + cell * CELL_DEPTH, factors, &p);
        staged[cell][0][column] = cells.lo;
        staged[cell][1][column] = cells.hi;
      }
      barrier(CLK_LOCAL_MEM_FENCE);

      const int cells = min(divide_rounding_up(p.depth - k, CELL_DEPTH), (int)kStagedCells);
      for (int cell = 0; cell < cells; cell += 4) {
#define ADD_CELL(c)                                      \
  add_cell(&partial, inputs[c] + row * TILE_PIXELS / 4, \
           (Cell8)(staged[c][0][column], staged[c][1][column]));
        ADD_CELL(cell) ADD_CELL(cell + 1) ADD_CELL(cell + 2) ADD_CELL(cell + 3)
      }
#if HALVES || CODE_BITS
      // A long sum would lose its small terms in half precision, or round them all alike.
#define WIDEN(i) tile.sums[i] += convert_float8(partial.sums[i]), partial.sums[i] = 0;
      EACH_PIXEL(WIDEN)
#endif
      barrier(CLK_LOCAL_MEM_FENCE);
    }
  }

  const Number8 start = bias_at(bias, place.channel);
#if HALVES
  int8 is_finite = -1;
#define RESTORE(i) is_finite &= isfinite(tile.sums[i]), tile.sums[i] = tile.sums[i] * units + start;
  EACH_PIXEL(RESTORE)
  if (!all(is_finite)) {
    fill(&tile, start);
    add_directly(&tile, &p, &place, input, weights_of(&p, &place, filter, zeros, scales), 0,
                 p.depth);
  }
#elif DOT_PRODUCT
  const uint input_zero = p.input.zero;
  const uint8 common = as_uint8(start) - input_zero * partial.weights;
#define RESTORE(i)                                                            \
  tile.sums[i] = as_int8(common + partial.sums[i] - as_uint8(weights.zeros) * \
                                     (partial.inputs[i] - input_zero * partial.count));
  EACH_PIXEL(RESTORE)
#else
#define RESTORE(i) tile.sums[i] = add8(CODE_BITS ? tile.sums[i] : partial.sums[i], start);
  EACH_PIXEL(RESTORE)
#endif
  finish(&tile, &p, &place, output, residual, slopes, scales);
}
