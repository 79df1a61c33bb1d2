// Sums, means, maxima and minima over any axes.

#include "teams.cl"

kernel void reduce(int items, struct ReduceArguments p, global Element* restrict output,
                   global const Element* input) {
  local Total results[kLargestGroup];
  const struct Seat seat = take_seat(items, &p.teams);
  const Total total = fold_line(results, &p.teams, seat, p.operation, input, p.input);
  if (seat.has_line && seat.member == 0) {
    store(output, seat.output, seat.length > 0 ? (float)total * p.factor : p.identity, p.output);
  }
}
