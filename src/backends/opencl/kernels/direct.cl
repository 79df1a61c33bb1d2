// Sums a filter's products straight from global memory.

#include "filter.cl"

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

/// One tap's depth from `k` to `end`. `at` is each pixel's offset in `input`, or -1.
INLINED void add_tap(struct Tile* tile, global const Element* input, Ints at, int k, int end,
                     struct Weights* weights, const struct FilterArguments* p) {
#if DEPTHWISE
  const Number8 w = weights_at(weights, 0);
#define ADD_CHANNELS(i) \
  if (at.s##i >= 0)     \
    tile->sums[i] = multiply_add8(load8(input, at.s##i, p->input), w, tile->sums[i]);
  EACH_PIXEL(ADD_CHANNELS)
#else
  if (all(at < 0)) return;
#if CODE_BITS
  while (k < end)
#endif
  {
    const int stop = enter_block(weights, k, end, p);
    for (; k + 4 <= stop; k += 4) {
      const Number8 w0 = weights_at(weights, k);
      const Number8 w1 = weights_at(weights, k + 1);
      const Number8 w2 = weights_at(weights, k + 2);
      const Number8 w3 = weights_at(weights, k + 3);
#define ADD_FOUR(i) \
  if (at.s##i >= 0) \
    tile->sums[i] = add_four(tile->sums[i], load4(input, at.s##i + k, p->input), w0, w1, w2, w3);
      EACH_PIXEL(ADD_FOUR)
    }
    for (; k < stop; ++k) {
      const Number8 w = weights_at(weights, k);
#define ADD_ONE(i)  \
  if (at.s##i >= 0) \
    tile->sums[i] = multiply_add8(load(input, at.s##i + k, p->input), w, tile->sums[i]);
      EACH_PIXEL(ADD_ONE)
    }
  }
#endif
}

/// Adds every tap's depth from `begin` to `end`.
INLINED void add_directly(struct Tile* tile, const struct FilterArguments* p,
                          const struct Place* place, global const Element* input,
                          struct Weights weights, int begin, int end) {
#if DEPTHWISE
  input += place->channel;
#else
  input += place->batch.y + place->group * p->depth;
#endif
#if !DEPTHWISE
  if (p->is_pointwise) {
    // The mask tells the compiler that no offset is in the padding.
    const Ints at = min(place->first_pixel + LANES, (Ints)(p->pixels - 1)) * p->input_channels;
    add_tap(tile, input, at & INT_MAX, begin, end, &weights, p);
    return;
  }
#endif
  const struct Pixels pixels = pixels_at(p, place->first_pixel + LANES);
  for (int tap_y = 0; tap_y < p->y.size; ++tap_y) {
    const Ints y = sources(p->y, p->transposed, pixels.ys, tap_y);
    for (int tap_x = 0; tap_x < p->x.size; ++tap_x, weights.data += p->depth * weights.stride) {
      const Ints x = sources(p->x, p->transposed, pixels.xs, tap_x);
      add_tap(tile, input, input_offsets(p, pixels.samples, y, x), begin, end, &weights, p);
    }
  }
}
