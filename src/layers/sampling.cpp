#include "lamina/layers/sampling.h"

#include <algorithm>
#include <cmath>

#include "layers/arithmetic.h"
#include "layers/define.h"

namespace lamina {
namespace {

constexpr int32_t kMostSamples = 1 << 16;

Outputs infer(const GridSample& layer, const Operands& in) {
  in.require_float(0);
  in.require_rank_at_least(0, 3);
  const size_t rank = in[0].shape.rank();
  Shape grid = Shape::unknown(rank);
  grid[0] = in[0].shape[0];
  grid[rank - 1] = static_cast<int64_t>(rank) - 2;
  in.require_float(1);
  in.require_shape(1, grid);
  in.require_same_type(2);
  in.require_shape(2, Shape(in[1].shape.extents().first(rank - 1)));
  Shape shape = in[0].shape;
  shape[0] = merge_extents(shape[0], in[1].shape[0], "the batches");
  for (size_t axis = 0; axis + 2 < rank; ++axis) {
    int64_t& extent = shape[first_spatial_axis(layer.layout) + axis];
    in.require(extent != 0, 0, "an image with cells to sample");
    extent = in[1].shape[1 + axis];
  }
  return {in.computed(shape)};
}

double grid_taps(const Operation& operation) {
  // The methods have 1, 2 and 4 taps along each axis.
  const auto doublings = static_cast<int>(operation.as<GridSample>().method);
  const auto axes = static_cast<int>(operation.output().shape.rank()) - 2;
  return std::ldexp(static_cast<double>(operation.output().elements()), doublings * axes);
}

AxisSources grid_axes(const Operation& operation, size_t, size_t axis) {
  const Layout layout = operation.as<GridSample>().layout;
  if (axis == 0 || axis == channel_axis(layout, operation.output().shape.rank())) {
    return kept_if(true, axis);
  }
  return {{1, 1 + axis - first_spatial_axis(layout)}};
}

Outputs infer(const RoiPooling& layer, const Operands& in) {
  in.require_float(0);
  in.require_rank(0, 4);
  in.require_float(1);
  in.require_shape(1, {kUnknown, 4});
  in.require_type(2, {DataType::Int32, DataType::Int64});
  in.require_shape(2, {in[1].shape[0]});
  require_finite(layer.spatial_scale, "the spatial scale");
  for (const int32_t samples : layer.samples) {
    if (samples < 0 || samples > kMostSamples) {
      invalid("samples is {}; 0 to {} is expected", samples, kMostSamples);
    }
  }
  Shape shape = in[0].shape;
  shape[0] = merge_extents(in[1].shape[0], in[2].shape[0], "the numbers of regions");
  for (size_t axis = 0; axis < layer.size.size(); ++axis) {
    require_at_least(layer.size[axis], 1, "a size");
    int64_t& extent = shape[first_spatial_axis(layer.layout) + axis];
    in.require(extent != 0, 0, "an image with cells to sample");
    extent = layer.size[axis];
  }
  return {in.computed(shape)};
}

/// At worst, each region is all of its image.
double region_taps(const Operation& operation) {
  const auto& layer = operation.as<RoiPooling>();
  auto taps = static_cast<double>(operation.output().elements());
  for (size_t axis = 0; axis < layer.size.size(); ++axis) {
    const int64_t extent = operation.input(0).shape[first_spatial_axis(layer.layout) + axis];
    const bool is_fixed = layer.samples[axis] > 0 && layer.method != RoiMethod::Max;
    const int64_t samples = is_fixed ? layer.samples[axis] : 1 + (extent / layer.size[axis]);
    taps *= 2 * static_cast<double>(samples);
  }
  return taps;
}

AxisSources region_axes(const Operation& operation, size_t, size_t axis) {
  if (axis == 0) return {{1, 0}};
  return kept_if(axis == channel_axis(operation.as<RoiPooling>().layout, 4), axis);
}

}  // namespace

LAMINA_DEFINE_LAYER(GridSample, .inputs = {"input", "grid", optional_slot("factors")},
                    .extra_work = grid_taps, .axis_sources = grid_axes);
LAMINA_DEFINE_LAYER(RoiPooling, .inputs = {"input", "boxes", "batch_indices"},
                    .extra_work = region_taps, .axis_sources = region_axes);

}  // namespace lamina
