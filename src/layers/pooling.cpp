#include "lamina/layers/pooling.h"

#include "core/strings.h"
#include "layers/arithmetic.h"
#include "layers/define.h"
#include "layers/pooling_geometry.h"
#include "layers/type_checks.h"

namespace lamina {
namespace {

void require_ordered_data(const Operands& in) {
  if (is_integer(in[0].type) && !in[0].is_quantized()) {
    in.require(size_of(in[0].type) <= 4, 0, "an integer of up to 32 bits");
  } else {
    require_real_data(in, 0);
  }
}

void require_window_lists(const OneOf<ArgMaxPooling, Col2Im> auto& layer, size_t axes) {
  for (const std::vector<int64_t>* list :
       {&layer.window, &layer.strides, &layer.dilations, &layer.pad_before, &layer.pad_after}) {
    if (list->size() != axes) invalid("{} does not fit {} spatial axes", to_string(*list), axes);
    for (const int64_t value : *list) checked_cast<int32_t>(value, "a window's parameter");
  }
}

Shape pooled_shape(const auto& layer, const Operands& in) {
  in.require_rank(0, layer.window.size() + 2);
  Shape shape = in[0].shape;
  int64_t cells = 1;
  for (size_t axis = 0; axis < layer.window.size(); ++axis) {
    require_at_least(layer.window[axis], 1, "a window's size");
    // An average divides by this.
    cells = checked_mul(cells, layer.window[axis]);
    int64_t& extent = shape[first_spatial_axis(layer.layout) + axis];
    extent = window_axis(layer, axis, extent, layer.window[axis]).output;
  }
  return shape;
}

Outputs infer(const OneOf<Pooling2d, Pooling3d> auto& layer, const Operands& in) {
  const Shape shape = pooled_shape(layer, in);
  if (layer.function == PoolingFunction::Max) {
    require_ordered_data(in);
  } else {
    require_real_data(in, 0);
  }
  return {in.computed(shape)};
}

Outputs infer(const ArgMaxPooling& layer, const Operands& in) {
  const size_t rank = in[0].shape.rank();
  in.require(rank >= 3 && rank <= 5, 0, "rank 3 to 5");
  require_window_lists(layer, rank - 2);
  require_ordered_data(in);
  const Shape shape = pooled_shape(layer, in);
  const bool is_local = layer.numbering == CellNumbering::InWindow;
  check_index_type(layer.index_type, (is_local ? Shape(layer.window) : in[0].shape).elements() - 1);
  return {{shape, layer.index_type}};
}

Outputs infer(const MaxUnpooling& layer, const Operands& in) {
  in.require_float(0);
  in.require_type(1, {DataType::Int64});
  in.require_shape(1, in[0].shape);
  for (const int64_t extent : layer.shape) require_at_least(extent, 0, "an extent");
  return {in.computed(Shape(layer.shape))};
}

Outputs infer(const Col2Im& layer, const Operands& in) {
  in.require(in[0].type != DataType::Bool && !in[0].is_quantized(), 0, "a float or integer type");
  in.require_rank(0, 3);
  if (layer.image.empty()) invalid("the image has no axes");
  require_window_lists(layer, layer.image.size());
  int64_t windows = 1;
  for (size_t axis = 0; axis < layer.image.size(); ++axis) {
    require_at_least(layer.image[axis], 0, "an extent of the image");
    require_at_least(layer.window[axis], 1, "a window's size");
    windows = checked_mul(windows, unfolded_axis(layer, axis).output);
  }
  in.require_shape(0, {kUnknown, kUnknown, windows});
  Shape shape{in[0].shape[0],
              divide_extent(in[0].shape[1], Shape(layer.window).elements(), "the number of rows")};
  for (const int64_t extent : layer.image) shape.push_back(extent);
  return {in.computed(shape)};
}

AxisSources unfolded_batch(const Operation&, size_t, size_t axis) {
  return kept_if(axis == 0, axis);
}

/// Only the part of a window that lies on the image is visited.
template <class T>
double cells_visited(const Operation& operation) {
  const auto& layer = operation.as<T>();
  auto cells = static_cast<double>(operation.output().elements());
  for (size_t axis = 0; axis < layer.window.size(); ++axis) {
    const int64_t extent = operation.input(0).shape[first_spatial_axis(layer.layout) + axis];
    cells *= static_cast<double>(std::min<int64_t>(layer.window[axis], extent));
  }
  return cells;
}

template <class T>
AxisSources unpooled_axes(const Operation& operation, size_t, size_t axis) {
  const auto& layer = operation.as<T>();
  const size_t spatial = axis - first_spatial_axis(layer.layout);
  return kept_if(
      spatial >= layer.window.size() || keeps_extent(layer, spatial, layer.window[spatial]), axis);
}

}  // namespace

LAMINA_DEFINE_LAYER(Pooling2d, .extra_work = cells_visited<Pooling2d>,
                    .axis_sources = unpooled_axes<Pooling2d>, .has_quantized_form = always);
LAMINA_DEFINE_LAYER(Pooling3d, .extra_work = cells_visited<Pooling3d>,
                    .axis_sources = unpooled_axes<Pooling3d>, .has_quantized_form = always);
LAMINA_DEFINE_LAYER(ArgMaxPooling, .extra_work = cells_visited<ArgMaxPooling>,
                    .axis_sources = unpooled_axes<ArgMaxPooling>);
LAMINA_DEFINE_LAYER(MaxUnpooling, .inputs = {"values", "indices"});
LAMINA_DEFINE_LAYER(Col2Im, .axis_sources = unfolded_batch);

}  // namespace lamina
