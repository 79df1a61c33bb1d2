// The frame of the convolutions and matrix products. A work-item keeps a tile of TILE_PIXELS (1, 4
// or 8) by 8 channels in registers. Neighbours take neighbouring channels, so that they read the
// weights and write the output in one piece, and read the same input.

#include "common.cl"
#include "weights.cl"

typedef float8 Real;
#include "activation.cl"

// A call, or a loop over the pixels, might move the tile from registers to memory.
#if TILE_PIXELS == 8
#define EACH_PIXEL(DO) DO(0) DO(1) DO(2) DO(3) DO(4) DO(5) DO(6) DO(7)
#define LANES (int8)(0, 1, 2, 3, 4, 5, 6, 7)
typedef int8 Ints;
#elif TILE_PIXELS == 4
#define EACH_PIXEL(DO) DO(0) DO(1) DO(2) DO(3)
#define LANES (int4)(0, 1, 2, 3)
typedef int4 Ints;
#else
#define EACH_PIXEL(DO) DO(0)
#define LANES (int2)(0, 0)
typedef int2 Ints;
#endif

#if QUANTIZED
typedef int Bias;
#else
typedef Element Bias;
#endif

/// From `bias` on, the buffers may be null.
#define FILTER_PARAMETERS                                                                      \
  int items, struct FilterArguments p, global Element *restrict output,                        \
      global const Element *input, global const Weight *filter, global const Bias *bias,       \
      global const Element *residual, global const Element *slopes, global const short *zeros, \
      global const float *scales

struct Tile {
  Number8 sums[TILE_PIXELS];
};

/// Where a tile lies.
struct Place {
  int group;
  /// Within the group, and over all groups.
  int column;
  int channel;
  int first_pixel;
  /// The offsets of its matrices.
  int3 batch;
};

/// The output is cut into blocks of `rows` by `columns` tiles, and this is one tile of a block.
struct Place place_of(const struct FilterArguments* p, int block, int rows, int columns, int row,
                      int column) {
  const int per_group = divide_rounding_up(p->columns, columns * kTileChannels);
  const int across = p->groups * per_group;
  const int down = divide_rounding_up(p->pixels, rows * TILE_PIXELS);
  struct Place place;
  place.group = block % across / per_group;
  place.column = (block % across % per_group * columns + column) * kTileChannels;
  // A tile beyond the last channel stores nothing, and loads what the group's first does.
  place.channel = place.group * p->columns + (place.column < p->columns ? place.column : 0);
  place.first_pixel = (block / across % down * rows + row) * TILE_PIXELS;
  place.batch = offsets_at(&p->batches, block / across / down);
  return place;
}

struct Weights weights_of(const struct FilterArguments* p, const struct Place* place,
                          global const Weight* filter, global const short* zeros,
                          global const float* scales) {
  struct Weights weights;
  const struct Format format = {p->weight_flip, 0, 0, 0};
  weights.format = format;
#if CODE_BITS
  const int per_weight = CODE_BITS == 4 ? 2 : 1;
  weights.data = filter + place->channel / per_weight;
  weights.stride = divide_rounding_up(p->columns, kTileChannels) * kTileChannels / per_weight;
  weights.is_bfloat = p->is_bfloat;
  weights.block_zeros = zeros + place->channel;
  weights.block_scales = scales + place->channel;
#else
  weights.data = filter + place->batch.z + place->channel;
  weights.stride = p->groups * p->columns;
#endif
#if QUANTIZED
  weights.zeros = convert_int8(LOAD_8(short, zeros + place->channel));
#endif
  return weights;
}

struct Pixels {
  Ints samples;
  Ints ys;
  Ints xs;
};

/// Any beyond the end repeat the last.
struct Pixels pixels_at(const struct FilterArguments* p, Ints numbers) {
  numbers = min(numbers, (Ints)(p->pixels - 1));
  const Ints rows = numbers / p->x.output;
  const Ints samples = rows / p->y.output;
  const struct Pixels pixels = {samples, rows - samples * p->y.output,
                                numbers - rows * p->x.output};
  return pixels;
}

/// The input cells that a tap brings to output cells; -1 where it brings none.
Ints sources(struct Axis axis, int transposed, Ints cells, int tap) {
  const int offset = tap * axis.dilation - axis.pad_before;
  Ints from;
  if (transposed) {
    from = (cells - offset) / axis.stride;
    from = from * axis.stride == cells - offset ? from : -1;
  } else {
    from = cells * axis.stride + offset;
  }
  return from >= 0 && from < axis.input ? from : -1;
}

/// The offsets in the input of such cells; -1 in the padding.
Ints input_offsets(const struct FilterArguments* p, Ints samples, Ints y, Ints x) {
  return (y | x) < 0 ? -1 : ((samples * p->y.input + y) * p->x.input + x) * p->input_channels;
}

void fill(struct Tile* tile, Number8 value) {
#define FILL(i) tile->sums[i] = value;
  EACH_PIXEL(FILL)
}

Number8 bias_at(global const Bias* bias, int channel) {
  if (!bias) return 0;
#if QUANTIZED
  return LOAD_8(int, bias + channel);
#else
  return READ_N(8, bias, channel);
#endif
}

/// Applies the epilogue to the sums, and stores them.
INLINED void finish(const struct Tile* tile, const struct FilterArguments* p,
                    const struct Place* place, global Element* output,
                    global const Element* residual, global const Element* slopes,
                    global const float* scales) {
  if (place->column >= p->columns) return;
  const struct Epilogue* e = &p->epilogue;
  const Ints at = place->batch.x + place->channel +
                  min(place->first_pixel + LANES, (Ints)(p->pixels - 1)) * (p->groups * p->columns);
  float8 v[TILE_PIXELS];
#if QUANTIZED
  const float8 factors = LOAD_8(float, scales + place->channel);
#define START(i) v[i] = convert_float8(tile->sums[i]) * factors;
#else
#define START(i) v[i] = tile->sums[i];
#endif
  EACH_PIXEL(START)
  // Outside the loop, so that these loads do not wait for one another.
  if (residual) {
#define ADD_RESIDUAL(i)                          \
  v[i] = settle8(v[i], e->sum) * e->sum_factor + \
         convert_float8(load8(residual, at.s##i, e->residual)) * e->residual_factor;
    EACH_PIXEL(ADD_RESIDUAL)
  }
  const int pixels = min(TILE_PIXELS, p->pixels - place->first_pixel);
#if ALIGNED_8 && !ANY_ACTIVATION
#pragma unroll
#endif
  for (int pixel = 0; pixel < TILE_PIXELS; ++pixel) {
    if (pixel >= pixels) break;
    float8 y = v[0];
#if !QUANTIZED
    if (slopes) y = y < 0.0f ? y * READ_N(8, slopes, place->channel) : y;
#if ANY_ACTIVATION
    y = activate(e->function.activation, y, e->function.a, e->function.b);
#else
    if (e->function.activation >= 0) y = hard_swish(y);
#endif
#endif
    store8(output, at.s0 + pixel * p->groups * p->columns, y, p->columns - place->column,
           e->output);
#define NEXT_PIXEL(i) v[i] = v[i + 1 < TILE_PIXELS ? i + 1 : i];
    EACH_PIXEL(NEXT_PIXEL)
  }
}
