// A filter's weights, which are [tap, depth, channel]. They have the data's type, unless CODE_BITS
// is 4 or 8, for unsigned codes, or 16, for short floats. Rows of those are whole tiles long.

#ifndef CODE_BITS
#define CODE_BITS 0
#endif

#if CODE_BITS == 16
typedef ushort Weight;
#elif CODE_BITS
typedef uchar Weight;
#else
typedef Element Weight;
#endif

/// Those of one tile's channels.
struct Weights {
  /// Of the present tap.
  global const Weight* data;
  int stride;
  struct Format format;
  Number8 zeros;
#if CODE_BITS
  int is_bfloat;
  float8 scales;
  /// Both are [block, channel].
  global const short* block_zeros;
  global const float* block_scales;
#endif
};

/// Readies the weights from `depth` on, and returns where that must be done again, up to `end`.
int enter_block(struct Weights* weights, int depth, int end, const struct FilterArguments* p) {
#if CODE_BITS == 4 || CODE_BITS == 8
  const int block = depth / p->block;
  const int at = block * weights->stride * (8 / CODE_BITS);
  weights->zeros = convert_float8(LOAD_8(short, weights->block_zeros + at));
  weights->scales = LOAD_8(float, weights->block_scales + at);
  return min(end, (block + 1) * p->block);
#else
  return end;
#endif
}

Number8 weights_at(const struct Weights* weights, int depth) {
  const int at = depth * weights->stride;
#if CODE_BITS == 4
  const uint8 word = *(global const uint*)(weights->data + at);
  const uint8 codes = word >> (uint8)(0, 4, 8, 12, 16, 20, 24, 28) & 15U;
  return (convert_float8(as_int8(codes)) - weights->zeros) * weights->scales;
#elif CODE_BITS == 8
  return (convert_float8(LOAD_8(uchar, weights->data + at)) - weights->zeros) * weights->scales;
#elif CODE_BITS == 16
  const ushort8 bits = LOAD_8(ushort, weights->data + at);
  if (weights->is_bfloat) return as_float8(convert_uint8(bits) << 16);
  return vload_half8(0, (const half*)&bits);
#elif QUANTIZED
  return load8(weights->data, at, weights->format) - weights->zeros;
#else
  return load8(weights->data, at, weights->format);
#endif
}
