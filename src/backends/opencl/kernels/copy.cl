// Moves elements along strides: transposes, slices, concatenation and the like. With WIDE, it moves
// 16 bytes as one element.

#include "common.cl"

#if WIDE
#define Bits uint4
#endif

kernel void copy(int items, struct Loops loops, global Bits* restrict output,
                 global const Bits* input) {
  const int item = item_index();
  if (item >= items) return;
  const int3 at = offsets_at(&loops, item);
  output[at.x] = input[at.y];
}
