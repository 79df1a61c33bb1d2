// The frame of the kernels that fold lines. Each member of a team takes every `size`th element of
// the team's line, and the members pool their results through local memory.

#include "common.cl"

#if QUANTIZED
typedef long Total;
#define LOWEST INT_MIN
#define HIGHEST INT_MAX
#else
typedef float Total;
#define LOWEST (-INFINITY)
#define HIGHEST INFINITY
#endif

struct Seat {
  int member;
  /// Where the team's results start in local memory.
  int table;
  /// A work-item past the end has no elements, but must still meet the others at each barrier.
  int has_line;
  int length;
  int output;
  int input;
};

struct Seat take_seat(int items, const struct Teams* teams) {
  const int place = (int)get_local_id(0);
  const int per_group = (int)get_local_size(0) / teams->size;
  const int team = teams->across ? place % per_group : place / teams->size;
  const int line = (item_index() - place) / teams->size + team;
  const int has_line = line < items / teams->size;
  const int3 start = offsets_at(&teams->lines, has_line ? line : 0);
  const struct Seat seat = {teams->across ? place / per_group : place % teams->size,
                            team * teams->size,
                            has_line,
                            has_line ? teams->length : 0,
                            start.x,
                            start.y};
  return seat;
}

/// Where the line's `index`th element is in the input.
int element_at(const struct Teams* teams, struct Seat seat, int index) {
  return seat.input + offsets_at(&teams->elements, index).x;
}

Total fold(int operation, Total a, Total b) {
  if (operation == ReduceOperation_Max) return GREATER(a, b);
  return operation == ReduceOperation_Min ? LESSER(a, b) : a + b;
}

/// Gives every member the whole team's result.
Total pool(local Total* results, const struct Teams* teams, struct Seat seat, int operation,
           Total own) {
  results[seat.table + seat.member] = own;
  barrier(CLK_LOCAL_MEM_FENCE);
  Total total = results[seat.table];
  for (int i = 1; i < teams->size; ++i) total = fold(operation, total, results[seat.table + i]);
  barrier(CLK_LOCAL_MEM_FENCE);
  return total;
}

/// The sum, maximum or minimum of the line.
Total fold_line(local Total* results, const struct Teams* teams, struct Seat seat, int operation,
                global const Element* input, struct Format format) {
  Total own = operation == ReduceOperation_Max   ? LOWEST
              : operation == ReduceOperation_Min ? HIGHEST
                                                 : 0;
  for (int i = seat.member; i < seat.length; i += teams->size) {
    own = fold(operation, own, load(input, element_at(teams, seat, i), format));
  }
  return pool(results, teams, seat, operation, own);
}
