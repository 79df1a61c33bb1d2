// Any function of one byte. A work-item takes four.

#include "common.cl"

kernel void lookup(int items, int count, global uchar* restrict output, global const uchar* input,
                   global const uchar* table) {
  const int item = item_index();
  if (item >= items) return;
  if (4 * item + 4 <= count) {
    const uchar4 x = vload4(item, input);
    vstore4((uchar4)(table[x.s0], table[x.s1], table[x.s2], table[x.s3]), item, output);
  } else {
    for (int i = 4 * item; i < count; ++i) output[i] = table[input[i]];
  }
}
