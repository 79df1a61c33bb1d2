#pragma once

#include <array>
#include <cstdint>

#include "lamina/export.h"
#include "lamina/layer.h"
#include "lamina/layers/window.h"

namespace lamina {

LAMINA_ENUM(ResizeMethod, Nearest, Bilinear)

/// Resizes the two spatial axes of a rank-4 tensor, as TensorFlow does. The two flags exclude each
/// other.
struct Resize {
  Size2 size{1, 1};
  ResizeMethod method = ResizeMethod::Nearest;
  bool align_corners = false;
  bool half_pixel_centers = false;
  Layout layout = Layout::ChannelsLast;
  LAMINA_LAYER(Resize, size, method, align_corners, half_pixel_centers, layout)
};

/// Where one output index reads: `low + weight * (high - low)`. Nearest uses `low` alone.
struct ResizeSample {
  int64_t low;
  int64_t high;
  float weight;
};

/// The sample for `index` along an axis resized from `input` to `output` cells. Every backend uses
/// this, so that all pick the same cells.
LAMINA_API ResizeSample resize_sample(const Resize& layer, int64_t index, int64_t input,
                                      int64_t output);

LAMINA_ENUM(Interpolation, Nearest, Linear, Cubic)

/// Where output `i` of `m` lies among `n` inputs, at a scale of `s`.
LAMINA_ENUM(ResampleCoordinates,
            HalfPixel,           // (i + 0.5) / s - 0.5
            HalfPixelSymmetric,  // The same plus (n - m / s) / 2.
            HalfPixelOrFirst,    // As HalfPixel but 0 if m is 1.
            AlignCorners,        // i * (n - 1) / (m - 1) but 0 if m is 1.
            Asymmetric,          // i / s
            Centres,             // (i + 0.5) / s
            Crop                 // Evenly from `crop_start` to `crop_end`; midway if m is 1.
)

/// How Nearest picks a cell.
LAMINA_ENUM(ResampleRounding, HalfDown, HalfUp, Down, Up)

/// Resizes one axis, as ONNX's Resize does. Nearest takes any type, and the other methods floats.
/// An axis that keeps its extent, at a scale of 1 and uncropped, is left as it is.
struct Resample {
  int32_t axis = -1;
  /// The output's extent. With -1 it is the input's times `scale`, in float32 and rounded down.
  int64_t size = -1;
  /// With 0 it is the output's extent over the input's.
  float scale = 1;
  Interpolation method = Interpolation::Nearest;
  ResampleCoordinates coordinates = ResampleCoordinates::HalfPixel;
  ResampleRounding rounding = ResampleRounding::HalfDown;
  float cubic_coefficient = -0.75F;
  /// Whether the filter widens by as much as the axis shrinks.
  bool antialias = false;
  /// Whether cells past the ends have no weight. Otherwise they repeat the ends.
  bool exclude_outside = false;
  /// For Crop: 0 is the first cell and 1 the last. Outputs beyond those are `outside_value`.
  float crop_start = 0;
  float crop_end = 1;
  float outside_value = 0;
  LAMINA_LAYER(Resample, axis, size, scale, method, coordinates, rounding, cubic_coefficient,
               antialias, exclude_outside, crop_start, crop_end, outside_value)
};

}  // namespace lamina
