#pragma once

// Layers that read an image at positions that are data. Positions are worked out in float32, or in
// float64 if that is the type they come in.

#include <cstdint>

#include "lamina/layer.h"
#include "lamina/layers/resize.h"
#include "lamina/layers/window.h"

namespace lamina {

LAMINA_ENUM(GridCoordinates,
            Edges,    // -1 and 1 are the image's outer edges.
            Corners,  // -1 and 1 are the centres of its first and last cells.
            Cells     // 0 is the centre of the first cell, and 1 that of the second.
)

/// What the cells outside an image hold.
LAMINA_ENUM(GridPadding, Zeros,
            Border,     // The nearest cell.
            Reflection  // The image, mirrored at its edges, or for `Corners` at those cells.
)

/// Samples float images [N, spatial..., C] at the points of a float `grid` [N, points..., S], which
/// gives [N, points..., C]. Both have S axes between their first and last. A point lists its
/// coordinates innermost first: x, then y. Its sample is multiplied by its element of the optional
/// `factors` [N, points...]. A position that lies over 2^23 cells outside counts as that far, and
/// NaN as that far before the image. Nearest rounds to even, and Cubic has a coefficient of -0.75.
struct GridSample {
  Interpolation method = Interpolation::Linear;
  GridCoordinates coordinates = GridCoordinates::Edges;
  GridPadding padding = GridPadding::Zeros;
  /// Of the images and the output.
  Layout layout = Layout::ChannelsLast;
  LAMINA_LAYER(GridSample, method, coordinates, padding, layout)
};

LAMINA_ENUM(RoiMethod,
            Average,      // The mean of bilinear samples, which are evenly spaced in the bin.
            WeightedMax,  // The largest of the four weighted cells of any such sample.
            Max           // The largest cell that the bin touches, once the corners are rounded.
)

/// Cuts regions of float images [N, H, W, C] into `size` bins, and pools each bin, which gives
/// [R, size..., C]. `boxes` [R, 4] holds left, top, right and bottom, and the integers in
/// `batch_indices` [R] say which image. A sample within one cell of the image takes the border's
/// value, and one further out is zero. So is a bin with no samples or no cells.
struct RoiPooling {
  Size2 size{1, 1};
  RoiMethod method = RoiMethod::Average;
  /// Multiplies the boxes.
  float spatial_scale = 1;
  /// Samples down and across a bin, each up to 2^16. With 0 it is the bin's size, rounded up.
  Size2 samples{0, 0};
  /// Whether samples move back by half a cell. Otherwise a region is at least one cell in size.
  bool half_pixel = true;
  Layout layout = Layout::ChannelsLast;
  LAMINA_LAYER(RoiPooling, size, method, spatial_scale, samples, half_pixel, layout)
};

}  // namespace lamina
