#include "lamina/layers/pooling.h"

#include "layers/arithmetic.h"
#include "layers/define.h"

namespace lamina {
namespace {

Outputs infer(const OneOf<Pooling2d, Pooling3d> auto& layer, const Operands& in) {
  in.require_rank(0, layer.window.size() + 2);
  if (layer.function == PoolingFunction::Max && is_integer(in[0].type) && !in[0].is_quantized()) {
    in.require(size_of(in[0].type) <= 4, 0, "an integer of up to 32 bits");
  } else {
    require_real_data(in, 0);
  }
  Shape shape = in[0].shape;
  int64_t cells = 1;
  for (size_t axis = 0; axis < layer.window.size(); ++axis) {
    require_at_least(layer.window[axis], 1, "a window's size");
    // An average divides by this.
    cells = checked_mul(cells, layer.window[axis]);
    int64_t& extent = shape[first_spatial_axis(layer.layout) + axis];
    extent = window_axis(layer, axis, extent, layer.window[axis]).output;
  }
  return {in.computed(shape)};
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
                    .axis_sources = unpooled_axes<Pooling3d>);

}  // namespace lamina
