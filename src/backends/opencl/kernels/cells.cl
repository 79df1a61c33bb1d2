// What a tiled product keeps in local memory, and how it multiplies that. A cell is one number;
// with HALVES, one in half precision; with DOT_PRODUCT, four bytes that follow each other in depth.
// An input's offset `at` is -1 in the padding.

#if DOT_PRODUCT

#define CELL_DEPTH 4
#define ONES 0x01010101U
typedef uint Cell;
typedef uint4 Cell4;
typedef uint8 Cell8;

Cell input_cell(global const uchar* input, int at, int k, const struct FilterArguments* p) {
  if (at < 0) return ONES * p->input.zero;
  return *(global const uint*)(input + at + k) ^ ONES * p->input.flip;
}

Cell8 weight_cells(struct Weights* weights, int k, float8 factors,
                   const struct FilterArguments* p) {
#define ROW(i) convert_uint8(LOAD_8(uchar, weights->data + (k + i) * weights->stride)) << 8 * i
  return (ROW(0) | ROW(1) | ROW(2) | ROW(3)) ^ ONES * weights->format.flip;
}

uint add_dot(uint a, uint b, uint sum) { return sum + dot_4x8packed_uu_uint(a, b); }

Cell8 multiply_cells(Cell x, Cell8 w, Cell8 sum) {
#define LANE(i) add_dot(x, w.s##i, sum.s##i)
  return (Cell8)(LANE(0), LANE(1), LANE(2), LANE(3), LANE(4), LANE(5), LANE(6), LANE(7));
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

Cell input_cell(global const Element* input, int at, int k, const struct FilterArguments* p) {
  return (Cell)(at < 0 ? 0 : load(input, at + k, p->input));
}

Cell4 input_cells(global const Element* input, int at, int k, const struct FilterArguments* p) {
  if (at < 0) return 0;
#if HALVES
  return convert_half4(load4(input, at + k, p->input));
#else
  return load4(input, at + k, p->input);
#endif
}

/// `factors` bring each channel's weights into the range of half precision.
Cell8 weight_cells(struct Weights* weights, int k, float8 factors,
                   const struct FilterArguments* p) {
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
