// Layer normalisation of floats. The variance takes a pass of its own, so that nothing cancels.

#include "teams.cl"

/// `gamma` and `beta` may be null.
kernel void layer_norm(int items, struct LayerNormArguments p, global Element* restrict output,
                       global const Element* input, global const Element* gamma,
                       global const Element* beta) {
  local Total results[kLargestGroup];
  const struct Seat seat = take_seat(items, &p.teams);
  const struct Format plain = {0, 0, 0, 0};
  const float count = (float)p.teams.length;
  const float mean = fold_line(results, &p.teams, seat, ReduceOperation_Sum, input, plain) / count;
  float squares = 0;
#pragma unroll 4
  for (int i = seat.member; i < seat.length; i += seat.size) {
    const float x = READ(input, seat.input + i) - mean;
    squares += x * x;
  }
  const float variance = pool(results, seat, ReduceOperation_Sum, squares) / count;
  const float factor = rsqrt(variance + p.epsilon);
#pragma unroll 4
  for (int i = seat.member; i < seat.length; i += seat.size) {
    float v = (READ(input, seat.input + i) - mean) * factor;
    if (gamma) v *= READ(gamma, i);
    if (beta) v += READ(beta, i);
    WRITE(output, seat.input + i, v);
  }
}
