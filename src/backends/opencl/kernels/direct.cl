// Sums a filter's products straight from global memory.

#include "filter.cl"

#ifndef DEPTHWISE
#define DEPTHWISE 0
#endif

Number8 add_four(Number8 sum, Number4 x, Number8 w0, Number8 w1, Number8 w2, Number8 w3) {
#if CODE_BITS
  // Terms that take few values round alike, so their errors add up. This rounds the sum less often.
  return sum + (x.s0 * w0 + x.s1 * w1 + x.s2 * w2 + x.s3 * w3);
#else
  sum = multiply_add8(x.s0, w0, sum);
  sum = multiply_add8(x.s1, w1, sum);
  sum = multiply_add8(x.s2, w2, sum);
  return multiply_add8(x.s3, w3, sum);
#endif
}

/// The depth that a slice takes before it skips the others'. Neighbours then read neighbouring
/// inputs, and compressed weights still use each block's scales many times.
#define RUN (CODE_BITS == 4 || CODE_BITS == 8 ? 32 : 4)

/// One pixel has too little arithmetic to cover the wait for a load, so several are issued at once.
enum { kUnrolling = TILE_PIXELS == 1 ? 4 : 1 };

INLINED void add_four_at(struct Tile* tile, global const Element* input, Ints at, int k,
                         struct Weights* weights, const struct FilterArguments* p) {
  const Number8 w0 = weights_at(weights, k);
  const Number8 w1 = weights_at(weights, k + 1);
  const Number8 w2 = weights_at(weights, k + 2);
  const Number8 w3 = weights_at(weights, k + 3);
#define ADD_FOUR(i)                                                                               \
  tile->sums[i] = add_four(tile->sums[i], at.s##i >= 0 ? load4(input, at.s##i + k, p->input) : 0, \
                           w0, w1, w2, w3);
  EACH_PIXEL(ADD_FOUR)
}

INLINED void add_one_at(struct Tile* tile, global const Element* input, Ints at, int k,
                        struct Weights* weights, const struct FilterArguments* p) {
  const Number8 w = weights_at(weights, k);
#define ADD_ONE(i)  \
  if (at.s##i >= 0) \
    tile->sums[i] = multiply_add8(load(input, at.s##i + k, p->input), w, tile->sums[i]);
  EACH_PIXEL(ADD_ONE)
}

/// One slice's share of a tap. `at` is each pixel's offset in `input`, or -1.
INLINED void add_tap(struct Tile* tile, global const Element* input, Ints at, int slice, int slices,
                     struct Weights* weights, const struct FilterArguments* p) {
#if DEPTHWISE
  const Number8 w = weights_at(weights, 0);
#define ADD_CHANNELS(i) \
  tile->sums[i] =       \
      multiply_add8(at.s##i >= 0 ? load8(input, at.s##i, p->input) : 0, w, tile->sums[i]);
  EACH_PIXEL(ADD_CHANNELS)
#elif CODE_BITS == 4 || CODE_BITS == 8
  for (int run = slice * RUN; run < p->depth; run += slices * RUN) {
    for (int k = run, end = min(run + RUN, p->depth); k < end;) {
      const int stop = enter_block(weights, k, end, p);
#pragma unroll kUnrolling
      for (; k + 4 <= stop; k += 4) add_four_at(tile, input, at, k, weights, p);
      for (; k < stop; ++k) add_one_at(tile, input, at, k, weights, p);
    }
  }
#else
  if (all(at < 0)) return;
  int k = slice * RUN;
#pragma unroll kUnrolling
  for (; k + 4 <= p->depth; k += slices * RUN) add_four_at(tile, input, at, k, weights, p);
#if !ALIGNED_4
  for (; k < p->depth; ++k) add_one_at(tile, input, at, k, weights, p);
#endif
#endif
}

/// Adds one slice's share of every tap.
INLINED void add_directly(struct Tile* tile, const struct FilterArguments* p,
                          const struct Place* place, global const Element* input,
                          struct Weights weights, int slice, int slices) {
#if DEPTHWISE
  input += place->channel;
#else
  input += place->batch.y + place->group * p->depth;
  if (p->is_pointwise) {
    // The mask tells the compiler that no offset is in the padding.
    const Ints at = min(place->first_pixel + LANES, (Ints)(p->pixels - 1)) * p->input_channels;
    add_tap(tile, input, at & INT_MAX, slice, slices, &weights, p);
    return;
  }
#endif
  const struct Pixels pixels = pixels_at(p, place->first_pixel + LANES);
  for (int tap_y = 0; tap_y < p->y.size; ++tap_y) {
    const Ints y = sources(p->y, p->transposed && !DEPTHWISE, pixels.ys, tap_y);
#if DEPTHWISE
#pragma unroll 3
#endif
    for (int tap_x = 0; tap_x < p->x.size; ++tap_x, weights.data += p->depth * weights.stride) {
      const Ints x = sources(p->x, p->transposed && !DEPTHWISE, pixels.xs, tap_x);
      add_tap(tile, input, input_offsets(p, pixels.samples, y, x), slice, slices, &weights, p);
    }
  }
}
