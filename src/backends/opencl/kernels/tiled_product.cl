// A filter whose work-groups take GROUP_ROWS by GROUP_COLUMNS tiles. They stage the input and the
// weights in local memory, so that a group reads each from global memory once. While it multiplies
// one step's cells, the next step's are on their way to its registers.

#include "direct.cl"
#include "cells.cl"
#include "slices.cl"

#define BLOCK_PIXELS (GROUP_ROWS * TILE_PIXELS)
/// The depth that a slice stages in one step.
#define STEP (kStagedCells * CELL_DEPTH)
/// Four work-items stage a pixel, four cells each. A work-item does so for two or four pixels.
#define PIXELS_AT_ONCE (SEATS / 4)
#define STAGED_PIXELS (BLOCK_PIXELS / PIXELS_AT_ONCE)
#if STAGED_PIXELS == 2
#define EACH_STAGED(DO) DO(0) DO(1)
#else
#define EACH_STAGED(DO) DO(0) DO(1) DO(2) DO(3)
#endif
#define STAGED_WEIGHTS (kStagedCells / GROUP_ROWS)

/// The longer rows, and the two halves of the weights, keep neighbours in different banks.
struct Stage {
  Cell4 inputs[kStagedCells][BLOCK_PIXELS / 4 + 1];
  Cell4 weights[kStagedCells][2][GROUP_COLUMNS];
};

/// A work-item's share of a stage.
struct Fetched {
  Cell4 inputs[STAGED_PIXELS];
  Cell8 weights[STAGED_WEIGHTS];
};

/// A place in the depths of all taps, laid end to end, so that shallow taps still fill a step.
struct Cursor {
  struct Pixels pixels;
  int tap_y;
  int tap_x;
  int k;
  /// Of the tap, for each pixel; -1 in the padding, and beyond the last tap.
  Ints at;
};

INLINED void aim(struct Cursor* cursor, const struct FilterArguments* p) {
  for (; cursor->k >= p->depth && cursor->tap_y < p->y.size; cursor->k -= p->depth) {
    if (++cursor->tap_x == p->x.size) cursor->tap_x = 0, ++cursor->tap_y;
  }
  cursor->at = -1;
  if (cursor->tap_y >= p->y.size) return;
  cursor->at = input_offsets(p, cursor->pixels.samples,
                             sources(p->y, p->transposed, cursor->pixels.ys, cursor->tap_y),
                             sources(p->x, p->transposed, cursor->pixels.xs, cursor->tap_x));
}

INLINED void advance(struct Cursor* cursor, int depth, const struct FilterArguments* p) {
  cursor->k += depth;
  if (cursor->k >= p->depth) aim(cursor, p);
}

INLINED void fetch_inputs(struct Fetched* fetched, struct Cursor* cursor,
                          global const Element* input, const struct FilterArguments* p) {
#if ALIGNED_4 && !DOT_PRODUCT
#define FETCH(i) fetched->inputs[i] = input_cells(input, cursor->at.s##i, cursor->k, p);
  EACH_STAGED(FETCH)
  advance(cursor, GROUP_SLICES * STEP, p);
#else
#define FETCH(i)       \
  fetched->inputs[i] = \
      (Cell4)(fetched->inputs[i].s123, input_cell(input, cursor->at.s##i, cursor->k, p));
#pragma unroll
  for (int cell = 0; cell < 4; ++cell) {
    EACH_STAGED(FETCH)
    advance(cursor, cell < 3 ? CELL_DEPTH : GROUP_SLICES * STEP - 3 * CELL_DEPTH, p);
  }
#endif
}

int whole_depth(const struct FilterArguments* p) { return p->y.size * p->x.size * p->depth; }

INLINED void fetch_weights(struct Fetched* fetched, struct Weights* weights, int k, float8 factors,
                           const struct FilterArguments* p) {
#pragma unroll
  for (int i = 0; i < STAGED_WEIGHTS; ++i, k += GROUP_ROWS * CELL_DEPTH)
    fetched->weights[i] = k < whole_depth(p) ? weight_cells(weights, k, factors, p) : 0;
}

INLINED void stage_fetched(local struct Stage* stage, const struct Fetched* fetched, int seat) {
#pragma unroll
  for (int i = 0; i < STAGED_PIXELS; ++i) {
    const int cell = seat % 4 * 4;
    const int pixel = seat / 4 + i * PIXELS_AT_ONCE;
    ((local Cell*)stage->inputs[cell])[pixel] = fetched->inputs[i].s0;
    ((local Cell*)stage->inputs[cell + 1])[pixel] = fetched->inputs[i].s1;
    ((local Cell*)stage->inputs[cell + 2])[pixel] = fetched->inputs[i].s2;
    ((local Cell*)stage->inputs[cell + 3])[pixel] = fetched->inputs[i].s3;
  }
#pragma unroll
  for (int i = 0; i < STAGED_WEIGHTS; ++i) {
    const int cell = seat / GROUP_COLUMNS + i * GROUP_ROWS;
    stage->weights[cell][0][seat % GROUP_COLUMNS] = fetched->weights[i].lo;
    stage->weights[cell][1][seat % GROUP_COLUMNS] = fetched->weights[i].hi;
  }
}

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

INLINED void add_stage(struct Partial* partial, local const struct Stage* stage, int row,
                       int column) {
#pragma unroll
  for (int cell = 0; cell < kStagedCells; ++cell) {
    const Cell8 w = (Cell8)(stage->weights[cell][0][column], stage->weights[cell][1][column]);
#if TILE_PIXELS == 8
    const Cell8 x = (Cell8)(stage->inputs[cell][2 * row], stage->inputs[cell][2 * row + 1]);
#else
    const Cell4 x = stage->inputs[cell][row];
#endif
#define ADD_PRODUCTS(i) partial->sums[i] = multiply_cells(x.s##i, w, partial->sums[i]);
    EACH_PIXEL(ADD_PRODUCTS)
#if DOT_PRODUCT
#define ADD_INPUTS(i) partial->inputs[i] = add_dot(x.s##i, ONES, partial->inputs[i]);
    EACH_PIXEL(ADD_INPUTS)
    partial->weights = multiply_cells(ONES, w, partial->weights);
    partial->count += CELL_DEPTH;
#endif
  }
}

kernel __attribute__((reqd_work_group_size(GROUP_SIZE, 1, 1))) void tiled_product(
    FILTER_PARAMETERS) {
  local union {
    struct Stage stages[GROUP_SLICES];
    Number8 table[GROUP_SIZE];
  } shared;
  const int block = group_index();
  if (block >= items / GROUP_SIZE) return;
  const int slice = GROUP_SLICES > 1 ? (int)(get_local_id(0) / SEATS) : 0;
  const int seat = (int)(get_local_id(0) % SEATS);
  const int row = seat / GROUP_COLUMNS;
  const int column = seat % GROUP_COLUMNS;
  const struct Place place = place_of(&p, block, GROUP_ROWS, GROUP_COLUMNS, row, column);
  global const Element* const data = input + place.batch.y + place.group * p.depth;
  struct Weights weights = weights_of(&p, &place, filter, zeros, scales);
  struct Cursor cursor = {
      pixels_at(&p, place.first_pixel - row * TILE_PIXELS + seat / 4 + LANES * PIXELS_AT_ONCE), 0,
      0, slice * STEP + seat % 4 * 4 * CELL_DEPTH};
  aim(&cursor, &p);

  struct Tile tile;
  fill(&tile, 0);
  struct Partial partial = {{0}};
  float8 factors = 1;
#if HALVES
  // These are powers of two, so negating the exponent inverts one exactly.
  const float8 units = LOAD_8(float, scales + place.channel);
  factors = as_float8(0x7F000000 - as_int8(units));
#endif

  struct Fetched fetched = {{0}};
  local struct Stage* const stage = &shared.stages[slice];
  // Where this work-item's share of the weights starts in a step.
  const int own = slice * STEP + row * CELL_DEPTH;
  fetch_inputs(&fetched, &cursor, data, &p);
  fetch_weights(&fetched, &weights, own, factors, &p);
  for (int k = 0; k < whole_depth(&p); k += GROUP_SLICES * STEP) {
    stage_fetched(stage, &fetched, seat);
    barrier(CLK_LOCAL_MEM_FENCE);
    fetch_inputs(&fetched, &cursor, data, &p);
    fetch_weights(&fetched, &weights, k + GROUP_SLICES * STEP + own, factors, &p);
    add_stage(&partial, stage, row, column);
#if HALVES || CODE_BITS
    // A long sum would lose its small terms in half precision, or round them all alike.
#define WIDEN(i) tile.sums[i] += convert_float8(partial.sums[i]), partial.sums[i] = 0;
    EACH_PIXEL(WIDEN)
#endif
    barrier(CLK_LOCAL_MEM_FENCE);
  }

#if DOT_PRODUCT
  const uint input_zero = p.input.zero;
#define TOTAL(i)                                               \
  tile.sums[i] =                                               \
      as_int8(partial.sums[i] - input_zero * partial.weights - \
              as_uint8(weights.zeros) * (partial.inputs[i] - input_zero * partial.count));
  EACH_PIXEL(TOTAL)
#elif !HALVES && !CODE_BITS
#define TOTAL(i) tile.sums[i] = partial.sums[i];
  EACH_PIXEL(TOTAL)
#endif
  pool_slices(&tile, shared.table);

  const Number8 start = bias_at(bias, place.channel);
#if HALVES
  int8 is_finite = -1;
#define RESTORE(i) is_finite &= isfinite(tile.sums[i]), tile.sums[i] = tile.sums[i] * units + start;
  EACH_PIXEL(RESTORE)
  if (slice == 0 && !all(is_finite)) {
    fill(&tile, start);
    add_directly(&tile, &p, &place, input, weights_of(&p, &place, filter, zeros, scales), 0, 1);
  }
#else
#define ADD_BIAS(i) tile.sums[i] = add8(tile.sums[i], start);
  EACH_PIXEL(ADD_BIAS)
#endif
  if (slice == 0) finish(&tile, &p, &place, output, residual, slopes, scales);
  leave_together();
}
