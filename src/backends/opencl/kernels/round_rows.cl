// Rounds floats to the values that `ByBlock` or `ByRow` would quantise them to. It is built for
// bytes, whose division is correctly rounded. A work-item takes kRoundedBlock values.

#include "common.cl"

kernel void round_rows(int items, struct RoundingArguments p, global float* restrict output,
                       global const float* input) {
  const int item = item_index();
  if (item >= items) return;
  const int blocks = divide_rounding_up(p.depth, kRoundedBlock);
  const int row = item / blocks * p.depth;
  const int begin = item % blocks * kRoundedBlock;
  const int first = begin / p.span * p.span;
  float peak = 0;
  for (int i = first; i < min(first + p.span, p.depth); ++i) {
    const float size = fabs(input[row + i]);
    peak = GREATER(peak, size);
  }
  const float scale = isfinite(peak) ? fmax(divide(peak, 127), FLT_MIN) : NAN;
  for (int i = begin; i < min(begin + kRoundedBlock, p.depth); ++i)
    output[row + i] = rint(divide(input[row + i], scale)) * scale;
}
