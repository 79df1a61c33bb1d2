// The frame of the kernels that fold lines. Each member of a team takes every `size`th element of
// the team's line, and the members pool their results through local memory. A team's size is a
// power of two, and follows from the number of work-items.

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
  int size;
  int member;
  /// Where the team's results start in local memory, and how far apart they are.
  int table;
  int spacing;
  /// A work-item past the end has no elements, but must still meet the others at each barrier.
  int has_line;
  int length;
  int output;
  int input;
};

INLINED struct Seat take_seat(int items, const struct Teams* teams) {
  const int size = max(items / teams->count, 1);
  const int place = (int)get_local_id(0);
  const int per_group = (int)get_local_size(0) / size;
  const int team = teams->across ? place % per_group : place / size;
  const int line = group_index() * per_group + team;
  const int has_line = line < items / size;
  const int3 start = offsets_at(&teams->lines, has_line ? line : 0);
  const struct Seat seat = {size,
                            teams->across ? place / per_group : place % size,
                            teams->across ? team : team * size,
                            teams->across ? per_group : 1,
                            has_line,
                            has_line ? teams->length : 0,
                            start.x,
                            start.y};
  return seat;
}

/// Where the line's `index`th element is in the input.
INLINED int element_at(const struct Teams* teams, struct Seat seat, int index) {
  return seat.input + offsets_at(&teams->elements, index).x;
}

Total fold(int operation, Total a, Total b) {
  if (operation == ReduceOperation_Max) return GREATER(a, b);
  return operation == ReduceOperation_Min ? LESSER(a, b) : a + b;
}

/// Gives every member the whole team's result.
INLINED Total pool(local Total* results, struct Seat seat, int operation, Total own) {
  local Total* const place = results + get_local_id(0);
  *place = own;
  barrier(CLK_LOCAL_MEM_FENCE);
  for (int distance = seat.size / 2; distance > 0; distance /= 2) {
    if (seat.member < distance) *place = fold(operation, *place, place[distance * seat.spacing]);
    barrier(CLK_LOCAL_MEM_FENCE);
  }
  const Total total = results[seat.table];
  barrier(CLK_LOCAL_MEM_FENCE);
  return total;
}

/// The sum, maximum or minimum of the line.
INLINED Total fold_line(local Total* results, const struct Teams* teams, struct Seat seat,
                        int operation, global const Element* input, struct Format format) {
  Total own = operation == ReduceOperation_Max   ? LOWEST
              : operation == ReduceOperation_Min ? HIGHEST
                                                 : 0;
  int i = seat.member;
  // Four at a time, so that the loads do not wait for one another.
  for (; i + 3 * seat.size < seat.length; i += 4 * seat.size) {
#define AT(j) element_at(teams, seat, i + j * seat.size)
    const int4 at = (int4)(AT(0), AT(1), AT(2), AT(3));
    const Number4 x = (Number4)(load(input, at.s0, format), load(input, at.s1, format),
                                load(input, at.s2, format), load(input, at.s3, format));
    own = fold(operation, own,
               fold(operation, fold(operation, x.s0, x.s1), fold(operation, x.s2, x.s3)));
  }
  for (; i < seat.length; i += seat.size) own = fold(operation, own, load(input, AT(0), format));
  return pool(results, seat, operation, own);
}
