#include "lamina/layers/resize.h"

#include <algorithm>
#include <cmath>

#include "layers/arithmetic.h"
#include "layers/define.h"
#include "layers/resampled_axis.h"

namespace lamina {
namespace {

Outputs infer(const Resize& layer, const Operands& in) {
  in.require_rank(0, 4);
  if (layer.align_corners && layer.half_pixel_centers) {
    invalid("align_corners and half_pixel_centers are both set");
  }
  if (layer.method == ResizeMethod::Bilinear) require_real_data(in, 0);
  Shape shape = in[0].shape;
  for (size_t axis = 0; axis < layer.size.size(); ++axis) {
    require_at_least(layer.size[axis], 0, "a size");
    int64_t& extent = shape[first_spatial_axis(layer.layout) + axis];
    in.require(extent != 0 || layer.size[axis] == 0, 0, "an image with cells to sample");
    extent = layer.size[axis];
  }
  return {in.computed(shape)};
}

Outputs infer(const Resample& layer, const Operands& in) {
  if (layer.method != Interpolation::Nearest) in.require_float(0);
  require_at_least(layer.size, -1, "the size");
  (layer.size == -1 ? require_positive : require_not_negative)(layer.scale, "the scale");
  require_finite(layer.cubic_coefficient, "the cubic coefficient");
  require_finite(layer.crop_start, "the crop's start");
  require_finite(layer.crop_end, "the crop's end");
  Shape shape = in[0].shape;
  int64_t& extent = shape[resolve_axis(layer.axis, shape.rank())];
  extent = extent == kUnknown ? layer.size : ResampledAxis(layer, extent).outputs();
  return {in.moved(shape)};
}

AxisSources unresized_axes(const Operation& operation, size_t, size_t axis) {
  return kept_if(axis == 0 || axis == channel_axis(operation.as<Resize>().layout, 4), axis);
}

}  // namespace

LAMINA_DEFINE_LAYER(Resize, .axis_sources = unresized_axes, .has_quantized_form = always);
LAMINA_DEFINE_LAYER(Resample, .ahead_of_transpose = move_axis<Resample>,
                    .axis_sources = keeps_other_axes<Resample>);

// Coordinates are float32, as in TensorFlow: exact arithmetic would now and then pick another cell.
ResizeSample resize_sample(const Resize& layer, int64_t index, int64_t input, int64_t output) {
  const int64_t corner = layer.align_corners && output > 1 ? 1 : 0;
  const float step = static_cast<float>(input - corner) / static_cast<float>(output - corner);
  const float offset = layer.half_pixel_centers ? 0.5F : 0.0F;
  const float centre = (static_cast<float>(index) + offset) * step;
  const auto cell = [&](float whole) {
    return std::clamp<int64_t>(static_cast<int64_t>(whole), 0, input - 1);
  };
  if (layer.method == ResizeMethod::Nearest) {
    const int64_t nearest = cell(layer.align_corners ? std::round(centre) : std::floor(centre));
    return {nearest, nearest, 0};
  }
  const float position = centre - offset;
  const int64_t low = cell(std::floor(position));
  const int64_t high = cell(std::ceil(position));
  return {low, high, low == high ? 0 : position - std::floor(position)};
}

}  // namespace lamina
