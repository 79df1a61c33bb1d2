// Softmax, and for floats its logarithm.

#include "teams.cl"

#if QUANTIZED
#define WEIGHT(x) weights[peak - (x)]
#else
#define WEIGHT(x) exp(p.beta * ((x) - peak))
#endif

/// `weights` holds `softmax_weight` for each distance from the peak, and is null for floats.
kernel void softmax(int items, struct SoftmaxArguments p, global Element* restrict output,
                    global const Element* input, global const int* weights) {
  local Total results[kLargestGroup];
  const struct Seat seat = take_seat(items, &p.teams);
  const Number peak =
      (Number)fold_line(results, &p.teams, seat, ReduceOperation_Max, input, p.input);
  // A float peak weighs one, beside which the rest would round away; a logarithm needs them.
  Total own = 0;
  Total own_peaks = 0;
  for (int i = seat.member; i < seat.length; i += seat.size) {
    const Number x = load(input, element_at(&p.teams, seat, i), p.input);
    if (QUANTIZED || x - peak != 0) {
      own += WEIGHT(x);
    } else {
      own_peaks += 1;
    }
  }
  const float sum = (float)pool(results, seat, ReduceOperation_Sum, own);
#if !QUANTIZED
  const float peaks = pool(results, seat, ReduceOperation_Sum, own_peaks);
  const float log_sum = log1p(sum + (peaks - 1));
#endif
  for (int i = seat.member; i < seat.length; i += seat.size) {
    const int at = element_at(&p.teams, seat, i);
    const Number x = load(input, at, p.input);
#if QUANTIZED
    store(output, at, divide(divide((float)WEIGHT(x), sum), p.output_scale), p.output);
#else
    WRITE(output, at, p.logarithmic ? p.beta * (x - peak) - log_sum : WEIGHT(x) / (sum + peaks));
#endif
  }
}
