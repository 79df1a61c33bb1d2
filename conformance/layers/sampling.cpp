#include "lamina/layers/sampling.h"

#include <algorithm>

#include "conformance/generators.h"
#include "conformance/layers/parts.h"

namespace lamina::conformance {
namespace {

void resample(Draft& draft) {
  const Shape shape = draft.filled_shape(1, 5);
  const size_t axis = draft.below(shape.rank());
  Resample layer{.axis = draft.spelled(axis, shape.rank()),
                 .coordinates = draft.any<ResampleCoordinates>(),
                 .rounding = draft.any<ResampleRounding>(),
                 .cubic_coefficient = draft.pick({-0.75F, -0.5F}),
                 .antialias = draft.one_in(3),
                 .exclude_outside = draft.one_in(3)};
  if (is_float(draft.kind().type)) layer.method = draft.any<Interpolation>();
  if (draft.flip()) {
    layer.scale = draft.flip() ? draft.pick({0.5F, 1.0F, 2.0F, 3.0F}) : draft.real(0.2, 3);
  } else {
    layer.scale = 0;
    layer.size = draft.between(1, (2 * shape[axis]) + 2);
  }
  if (layer.coordinates == ResampleCoordinates::Crop) {
    layer.crop_start = draft.real(-0.3, 1);
    layer.crop_end = draft.real(0, 1.3);
    layer.outside_value = draft.real(0, 2);
  }
  draft.add(layer, {draft.input(shape)});
}

/// Pictures have few channels, and features many.
Shape sampled_image(Draft& draft, Layout layout, size_t axes) {
  const int64_t channels = draft.flip() ? draft.between(1, 4) : 0;
  Shape shape = image_shape(draft, layout, axes, channels);
  shape[0] = std::max<int64_t>(shape[0], 1);
  return shape;
}

void grid_sample(Draft& draft) {
  const GridSample layer{draft.any<Interpolation>(), draft.any<GridCoordinates>(),
                         draft.any<GridPadding>(), any_layout(draft)};
  const size_t axes = draft.pick<size_t>({1, 2, 2, 2, 3});
  const Shape shape = sampled_image(draft, layer.layout, axes);
  Shape points{shape[0]};
  for (size_t axis = 1; axis < axes; ++axis) points.push_back(draft.between(1, 3));
  points.push_back(draft.between(1, draft.by_size(4, 20, 70)));
  Shape grid = points;
  grid.push_back(static_cast<int64_t>(axes));
  const double reach = layer.coordinates == GridCoordinates::Cells ? 9 : draft.pick({1.2, 5.0});
  const TensorId image = draft.input(shape);
  const TensorId positions = draft.operand(grid, anything(-reach, reach));
  draft.add(layer, {image, positions, draft.one_in(3) ? draft.operand(points) : kAbsent});
}

void roi_pooling(Draft& draft) {
  const RoiPooling layer{{draft.small(1, 4), draft.small(1, 4)},
                         draft.any<RoiMethod>(),
                         draft.pick({1.0F, 0.5F, 0.3F}),
                         {draft.pick({0, 0, 1, 2, 3}), draft.pick({0, 0, 1, 2, 3})},
                         draft.flip(),
                         any_layout(draft)};
  const Shape shape = sampled_image(draft, layer.layout, 2);
  const int64_t regions = draft.between(draft.one_in(20) ? 0 : 1, draft.by_size(2, 5, 12));
  const auto extent = [&](size_t axis) {
    return static_cast<double>(shape[spatial_axis(axis, layer.layout)]) / layer.spatial_scale;
  };
  const TensorId image = draft.input(shape);
  // Arbitrary corners mostly make boxes that are inside out or off the image, which give zeros.
  const TensorId boxes = draft.operand(
      {regions, 4}, draft.one_in(4)
                        ? anything(-3, std::max(extent(0), extent(1)) + 3)
                        : Values{0, std::min(extent(0), extent(1)), Values::Pattern::Boxes});
  const TensorInfo indices{{regions}, draft.pick({DataType::Int32, DataType::Int64})};
  const Values images{.pattern = Values::Pattern::Indices, .extents = {shape[0]}};
  draft.add(layer, {image, boxes, draft.operand_of(indices, images)});
}

}  // namespace

void add_sampling_generators(GeneratorTable& table) {
  table.add<Resample>(kAll, resample, resample_bound, 4);
  table.add<GridSample>(kFloats, grid_sample, grid_sample_bound, 3);
  table.add<RoiPooling>(kFloats, roi_pooling, roi_pooling_bound, 2);
}

}  // namespace lamina::conformance
