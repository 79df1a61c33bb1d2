// Max and average pooling. A work-item takes 8 channels of one output pixel.

#include "common.cl"

/// Of the window of output `cell`: its first input cell from `begin` on, and how many lie before
/// `end`. A window may be far larger than the image, so they are worked out.
int2 cells_within(struct Axis axis, int cell, int begin, int end) {
  const int start = cell * axis.stride - axis.pad_before;
  const int first = min(divide_rounding_up(max(begin - start, 0), axis.dilation), axis.size);
  const int last = min(divide_rounding_up(max(end - start, 0), axis.dilation), axis.size);
  return (int2)(start + first * axis.dilation, last - first);
}

int padded_cells(struct Axis axis, int cell) {
  return cells_within(axis, cell, -axis.pad_before, axis.input + axis.pad_after).y;
}

kernel void pooling(int items, struct PoolingArguments p, global Element* restrict output,
                    global const Element* input) {
  const int item = item_index();
  if (item >= items) return;
  const int tiles = divide_rounding_up(p.channels, kTileChannels);
  const int channel = item % tiles * kTileChannels;
  const int pixel = item / tiles;
  const int x = pixel % p.x.output;
  const int y = pixel / p.x.output % p.y.output;
  const int sample = pixel / p.x.output / p.y.output;
  const int2 rows = cells_within(p.y, y, 0, p.y.input);
  const int2 columns = cells_within(p.x, x, 0, p.x.input);

  Number8 total = 0;
  for (int i = 0; i < rows.y; ++i) {
    const int row = (sample * p.y.input + rows.x + i * p.y.dilation) * p.x.input + columns.x;
    for (int j = 0; j < columns.y; ++j) {
      const Number8 v = load8(input, (row + j * p.x.dilation) * p.channels + channel, p.input);
      total = i + j == 0 ? v : p.averages ? total + v : GREATER(total, v);
    }
  }
  const int cells =
      p.count_padding ? padded_cells(p.y, y) * padded_cells(p.x, x) : rows.y * columns.y;
  float8 result = convert_float8(total);
  if (QUANTIZED || p.averages) {
    result *= divide(p.input_scale, p.output_scale * (float)(p.averages ? max(cells, 1) : 1));
  }
  store8(output, pixel * p.channels + channel, result, p.channels - channel, p.output);
}
