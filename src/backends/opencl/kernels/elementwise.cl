// The frame of the functions of single elements. With WIDE, a work-item takes 8 that lie in a row.

#define ALIGNED_8 WIDE
#include "common.cl"

#if WIDE
typedef float8 Real;

/// The `stride` is 1, or 0 to broadcast.
Real load_reals(global const Element* data, int at, int stride, struct Format f) {
  return stride ? convert_float8(load8(data, at, f)) : (float8)load(data, at, f);
}

#define STORE_REALS(data, item, v, f) store_whole8(data, 8 * (item), v, f)
#else
typedef float Real;
#define load_reals(data, at, stride, f) load(data, at, f)
#define STORE_REALS store
#endif
