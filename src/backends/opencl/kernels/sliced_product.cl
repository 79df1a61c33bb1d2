// A pointwise filter with few pixels, whose tiles would leave the device idle. A work-group takes
// GROUP_COLUMNS tiles of one pixel, and each of its GROUP_ROWS rows sums a slice of the depth.

#include "direct.cl"

kernel __attribute__((reqd_work_group_size(GROUP_ROWS * GROUP_COLUMNS, 1, 1))) void sliced_product(
    FILTER_PARAMETERS) {
  local Number8 sums[GROUP_ROWS][GROUP_COLUMNS];
  const int block = group_index();
  if (block >= items / (GROUP_ROWS * GROUP_COLUMNS)) return;
  const int slice = (int)get_local_id(0) / GROUP_COLUMNS;
  const int column = (int)get_local_id(0) % GROUP_COLUMNS;
  struct Place place = place_of(&p, block, 1, GROUP_COLUMNS, 0, column);
  const int length = divide_rounding_up(p.depth, 4 * GROUP_ROWS) * 4;

  struct Tile tile;
  fill(&tile, 0);
  struct Weights weights = weights_of(&p, &place, filter, zeros, scales);
  add_tap(&tile, input + place.batch.y + place.group * p.depth,
          (Ints)(place.first_pixel * p.input_channels & INT_MAX), slice * length,
          min((slice + 1) * length, p.depth), &weights, &p);
  sums[slice][column] = tile.sums[0];
  barrier(CLK_LOCAL_MEM_FENCE);
  tile.sums[0] = bias_at(bias, place.channel);
  for (int i = 0; i < GROUP_ROWS; ++i) tile.sums[0] = add8(tile.sums[0], sums[i][column]);
  // Only the first slice stores.
  if (slice > 0) place.column = p.columns;
  finish(&tile, &p, &place, output, residual, slopes, scales);
}
