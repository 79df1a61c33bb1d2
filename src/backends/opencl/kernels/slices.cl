// Where a filter has too few tiles to fill the device, GROUP_SLICES work-items share each tile and
// sum a part of its depth each.

/// The tiles of a work-group.
#define SEATS (GROUP_ROWS * GROUP_COLUMNS)
#define GROUP_SIZE (SEATS * GROUP_SLICES)

/// Leaves the whole sums with the first slice. `table` has an entry for each work-item.
INLINED void pool_slices(struct Tile* tile, local Number8* table) {
#if GROUP_SLICES > 1
  const int member = (int)get_local_id(0);
  local Number* const lanes = (local Number*)table;
  for (int pixel = 0; pixel < TILE_PIXELS; ++pixel) {
    barrier(CLK_LOCAL_MEM_FENCE);
    table[member] = tile->sums[0];
    barrier(CLK_LOCAL_MEM_FENCE);
#pragma unroll
    for (int turn = 0; turn < (kTileChannels + GROUP_SLICES - 1) / GROUP_SLICES; ++turn) {
      const int lane = member + turn * GROUP_SIZE;
      if (lane >= SEATS * kTileChannels) break;
      Number sum = 0;
#pragma unroll
      for (int slice = 0; slice < GROUP_SLICES; ++slice)
        sum = add(sum, lanes[slice * SEATS * kTileChannels + lane]);
      lanes[lane] = sum;
    }
    barrier(CLK_LOCAL_MEM_FENCE);
#define MOVE_UP(i) tile->sums[i] = tile->sums[i + 1 < TILE_PIXELS ? i + 1 : i];
    EACH_PIXEL(MOVE_UP)
    tile->sums[TILE_PIXELS - 1] = table[member];
  }
#endif
}
