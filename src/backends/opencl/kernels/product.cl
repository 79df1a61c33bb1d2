// A filter whose work-items each work alone.

#include "direct.cl"

kernel void product(FILTER_PARAMETERS) {
  const int item = item_index();
  if (item >= items) return;
  const struct Place place = place_of(&p, item, 1, 1, 0, 0);
  struct Tile tile;
  fill(&tile, bias_at(bias, place.channel));
  add_directly(&tile, &p, &place, input, weights_of(&p, &place, filter, zeros, scales), 0, 1);
  finish(&tile, &p, &place, output, residual, slopes, scales);
}
