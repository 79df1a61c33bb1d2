// What a tiled product keeps in local memory, and how it multiplies that. A cell is one number;
// with HALVES, one in half precision; with DOT_PRODUCT, four bytes that follow each other in depth.

#if DOT_PRODUCT

#define CELL_DEPTH 4
#define ONES 0x01010101U
typedef uint Cell;
typedef uint4 Cell4;
typedef uint8 Cell8;

/// The padding, and what lies beyond the depth, hold the zero point.
Cell4 input_cells(global const uchar* input, int at, int k, const struct FilterArguments* p) {
  const uint flips = ONES * p->input.flip;
  if (at < 0 || k >= p->depth) return ONES * p->input.zero;
  if (k + 16 <= p->depth) return as_uint4(vload16(0, input + at + k)) ^ flips;
  uchar bytes[16];
  for (int i = 0; i < 16; ++i)
    bytes[i] = k + i < p->depth ? input[at + k + i] ^ p->input.flip : p->input.zero;
  return as_uint4(vload16(0, bytes));
}

Cell8 weight_cells(struct Weights* weights, int k, float8 factors,
                   const struct FilterArguments* p) {
  Cell8 cells = 0;
  for (int i = 0; i < 4 && k + i < p->depth; ++i)
    cells |= as_uint8(load8(weights->data, (k + i) * weights->stride, weights->format)) << 8 * i;
  return cells;
}

#define DOT dot_4x8packed_uu_uint

Cell8 multiply_cells(Cell x, Cell8 w, Cell8 sum) {
  return sum + (Cell8)(DOT(x, w.s0), DOT(x, w.s1), DOT(x, w.s2), DOT(x, w.s3), DOT(x, w.s4),
                       DOT(x, w.s5), DOT(x, w.s6), DOT(x, w.s7));
}

#else

#define CELL_DEPTH 1
#if HALVES
#pragma OPENCL EXTENSION cl_khr_fp16 : enable
typedef half Cell;
typedef half4 Cell4;
typedef half8 Cell8;
#else
typedef Number Cell;
typedef Number4 Cell4;
typedef Number8 Cell8;
#endif

Cell4 input_cells(global const Element* input, int at, int k, const struct FilterArguments* p) {
  Number4 x = 0;
  if (at >= 0 && k + 4 <= p->depth) {
    x = load4(input, at + k, p->input);
  } else if (at >= 0 && k < p->depth) {
    x.s0 = load(input, at + k, p->input);
    if (k + 1 < p->depth) x.s1 = load(input, at + k + 1, p->input);
    if (k + 2 < p->depth) x.s2 = load(input, at + k + 2, p->input);
  }
#if HALVES
  return convert_half4(x);
#else
  return x;
#endif
}

/// `factors` bring each channel's weights into the range of half precision.
Cell8 weight_cells(struct Weights* weights, int k, float8 factors,
                   const struct FilterArguments* p) {
  if (k >= p->depth) return 0;
  enter_block(weights, k, p->depth, p);
#if HALVES
  return convert_half8(weights_at(weights, k) * factors);
#else
  return weights_at(weights, k);
#endif
}

Cell8 multiply_cells(Cell x, Cell8 w, Cell8 sum) {
#if HALVES
  return sum + x * w;
#else
  return multiply_add8(x, w, sum);
#endif
}

#endif
