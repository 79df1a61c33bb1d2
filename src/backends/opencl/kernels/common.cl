// What every kernel starts from. A program is built for one ELEMENT_SIZE: 4 for float32, 2 for
// float16, which is computed in float32 and so needs no extension, and 1 for quantised bytes.
//
// A kernel's first argument is the number of work-items that have work, and with none it touches no
// buffer. Unless it requires one size of work-group, any power of two from kSmallestGroup to
// kLargestGroup gives the same results. Buffers end in enough slack for a vector load from their
// last element, if the host has marked them as `in_vectors`.

#include "arguments.h"

/// Unlike `max` and `min`, these give NaN if either is. They take scalars and vectors of any type.
#define GREATER(a, b) ((a) < (b) || (b) != (b) ? (b) : (a))
#define LESSER(a, b) ((b) < (a) || (b) != (b) ? (b) : (a))
#include "enums.h"

#define INLINED static inline __attribute__((always_inline))
#define QUANTIZED (ELEMENT_SIZE == 1)

// ALIGNED_4 and ALIGNED_8 promise that every vector of that length starts at a multiple of it.
// Without that, many GPUs move its elements one by one.
#if ALIGNED_4
#define LOAD_4(type, from) (*(global const type##4 *)(from))
#else
#define LOAD_4(type, from) vload4(0, from)
#endif
#if ALIGNED_8
#define LOAD_8(type, from) (*(global const type##8 *)(from))
#define STORE_8(type, v, to) (*(global type##8 *)(to) = (v))
#else
#define LOAD_8(type, from) vload8(0, from)
#define STORE_8(type, v, to) vstore8(v, 0, to)
#endif

#if QUANTIZED
#pragma OPENCL FP_CONTRACT OFF
typedef uchar Element;
typedef uchar Bits;
typedef int Number;
typedef int4 Number4;
typedef int8 Number8;
#else
#if ELEMENT_SIZE == 2
typedef half Element;
typedef ushort Bits;
#else
typedef float Element;
typedef uint Bits;
#endif
typedef float Number;
typedef float4 Number4;
typedef float8 Number8;
#endif

/// The grid is folded into rows, since some devices allow few work-groups along one axis.
int item_index(void) { return (int)(get_global_id(1) * get_global_size(0) + get_global_id(0)); }

int group_index(void) { return (int)(get_group_id(1) * get_num_groups(0) + get_group_id(0)); }

/// Ends a kernel that has barriers and an early return. Without it, PoCL 3.1 takes all the
/// work-items of a group to branch alike after the last barrier.
INLINED void leave_together(void) { barrier(CLK_LOCAL_MEM_FENCE); }

int divide_rounding_up(int count, int step) { return (count + step - 1) / step; }

/// The offsets of the `index`th turn of the loops in their three tensors.
INLINED int3 offsets_at(const struct Loops* loops, int index) {
  int3 at = (int3)(loops->origin[0], loops->origin[1], loops->origin[2]);
  for (int i = 0; i < loops->depth; ++i) {
    const int outer = i + 1 < loops->depth ? index / loops->count[i] : 0;
    at += (index - outer * loops->count[i]) *
          (int3)(loops->strides[i][0], loops->strides[i][1], loops->strides[i][2]);
    index = outer;
  }
  return at;
}

#if QUANTIZED

/// Correctly rounded, which OpenCL's own division need not be.
float divide(float a, float b) {
  if (!isnormal(a) || !isnormal(b)) return a / b;
  const uint x = as_uint(a);
  const uint y = as_uint(b);
  // The quotient has at least 26 bits: 24 to keep, one to round on, one to tell of a remainder.
  const ulong top = (ulong)((x & 0x7FFFFF) | 0x800000) << 26;
  const ulong bottom = (y & 0x7FFFFF) | 0x800000;
  const ulong quotient = top / bottom;
  const float rounded = (float)((uint)quotient | (quotient * bottom != top));
  const float size = ldexp(rounded, (int)((x >> 23) & 255) - (int)((y >> 23) & 255) - 26);
  return (int)(x ^ y) < 0 ? -size : size;
}

int load(global const uchar* data, int at, struct Format f) { return (data[at] ^ f.flip) - f.zero; }

int4 load4(global const uchar* data, int at, struct Format f) {
  return (convert_int4(LOAD_4(uchar, data + at)) ^ f.flip) - f.zero;
}

int8 load8(global const uchar* data, int at, struct Format f) {
  return (convert_int8(LOAD_8(uchar, data + at)) ^ f.flip) - f.zero;
}

/// The steps that would be stored.
float8 settle8(float8 v, struct Format f) {
  return rint(clamp(isnan(v) ? 0.0f : v, f.low, f.high));
}

void store(global uchar* data, int at, float v, struct Format f) {
  const float steps = rint(clamp(isnan(v) ? 0.0f : v, f.low, f.high));
  data[at] = (uchar)(((int)steps + f.zero) ^ f.flip);
}

void store_whole8(global uchar* data, int at, float8 v, struct Format f) {
  STORE_8(uchar, convert_uchar8((convert_int8(settle8(v, f)) + f.zero) ^ f.flip), data + at);
}

/// Sums wrap, which signed arithmetic does not promise.
int add(int a, int b) { return as_int(as_uint(a) + as_uint(b)); }

int8 add8(int8 a, int8 b) { return as_int8(as_uint8(a) + as_uint8(b)); }

int8 multiply_add8(int8 x, int8 weights, int8 sum) { return add8(sum, x * weights); }

#else

#if ELEMENT_SIZE == 2
#define READ(data, at) vload_half(0, (data) + (at))
#define READ_N(n, data, at) read_halves##n((global const ushort*)(data) + (at))
#define WRITE(data, at, v) vstore_half_rte(v, 0, (data) + (at))
#define WRITE_8(data, at, v) write_halves8(v, (global ushort*)(data) + (at))

// PoCL takes the address of a vector of halves to be aligned as the vector is. These move the bits
// as integers, and convert them in private memory, where that is true.
float4 read_halves4(global const ushort* from) {
  const ushort4 bits = LOAD_4(ushort, from);
  return vload_half4(0, (const half*)&bits);
}

float8 read_halves8(global const ushort* from) {
  const ushort8 bits = LOAD_8(ushort, from);
  return vload_half8(0, (const half*)&bits);
}

void write_halves8(float8 values, global ushort* to) {
  ushort8 bits;
  vstore_half8_rte(values, 0, (half*)&bits);
  STORE_8(ushort, bits, to);
}
#else
#define READ(data, at) (data)[at]
#define READ_N(n, data, at) LOAD_##n(float, (data) + (at))
#define WRITE(data, at, v) (data)[at] = (v)
#define WRITE_8(data, at, v) STORE_8(float, v, (data) + (at))
#endif

/// Unlike `clamp`, it lets NaN through.
#define BOUNDED(v, f) ((v) < (f).low ? (f).low : (v) > (f).high ? (f).high : (v))

float divide(float a, float b) { return a / b; }

float load(global const Element* data, int at, struct Format f) { return READ(data, at); }

float4 load4(global const Element* data, int at, struct Format f) { return READ_N(4, data, at); }

float8 load8(global const Element* data, int at, struct Format f) { return READ_N(8, data, at); }

float8 settle8(float8 v, struct Format f) { return BOUNDED(v, f); }

void store(global Element* data, int at, float v, struct Format f) {
  WRITE(data, at, BOUNDED(v, f));
}

void store_whole8(global Element* data, int at, float8 v, struct Format f) {
  WRITE_8(data, at, settle8(v, f));
}

float add(float a, float b) { return a + b; }

float8 add8(float8 a, float8 b) { return a + b; }

float8 multiply_add8(float8 x, float8 weights, float8 sum) { return sum + x * weights; }

#endif

/// Stores the first `count` lanes. As a call, it can hang a kernel with barriers on PoCL 3.1.
INLINED void store8(global Element* data, int at, float8 v, int count, struct Format f) {
#if !ALIGNED_8
  if (count < 8) {
    for (int i = 0; i < count; ++i, v = v.s12345670) store(data, at + i, v.s0, f);
    return;
  }
#endif
  store_whole8(data, at, v, f);
}
