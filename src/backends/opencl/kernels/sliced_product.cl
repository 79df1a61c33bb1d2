// A filter whose work-items read global memory by themselves, and share each tile's depth.

#include "direct.cl"
#include "slices.cl"

kernel __attribute__((reqd_work_group_size(GROUP_SIZE, 1, 1))) void sliced_product(
    FILTER_PARAMETERS) {
  local Number8 table[GROUP_SIZE];
  const int block = group_index();
  if (block >= items / GROUP_SIZE) return;
  const int slice = (int)get_local_id(0) / SEATS;
  const int seat = (int)get_local_id(0) % SEATS;
  const struct Place place =
      place_of(&p, block, GROUP_ROWS, GROUP_COLUMNS, seat / GROUP_COLUMNS, seat % GROUP_COLUMNS);
  struct Tile tile;
  fill(&tile, slice == 0 ? bias_at(bias, place.channel) : 0);
  add_directly(&tile, &p, &place, input, weights_of(&p, &place, filter, zeros, scales), slice,
               GROUP_SLICES);
  pool_slices(&tile, table);
  if (slice == 0) finish(&tile, &p, &place, output, residual, slopes, scales);
  leave_together();
}
