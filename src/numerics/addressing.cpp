#include "numerics/addressing.h"

#include "layers/extents.h"
#include "layers/index_geometry.h"

namespace lamina {
namespace {

Addressing gather_addressing(const Operation& operation) {
  const auto& layer = operation.as<Gather>();
  const Shape& data = operation.input(0).shape;
  const Shape& indices = operation.input(1).shape;
  const size_t axis = resolve_axis(layer.axis, data.rank());
  const size_t batch = batch_axes(layer, indices.rank());
  const int64_t outer = data.elements(batch, axis);
  const int64_t count = indices.elements(batch, indices.rank());
  const int64_t length = stride_of(data, axis);
  Walk walk;
  walk.loop(data.elements(0, batch),
            {outer * count * length, data.elements(batch, data.rank()), count});
  walk.loop(outer, {count * length, data[axis] * length, 0});
  walk.loop(count, {length, 0, 1});
  return {walk, data, axis, axis + 1, length};
}

Addressing tuple_addressing(const Operation& operation, size_t batch) {
  const Shape& data = operation.input(0).shape;
  const Shape& indices = operation.input(1).shape;
  const int64_t depth = indices.back();
  const size_t last_axis = batch + static_cast<size_t>(depth);
  const int64_t count = indices.elements(batch, indices.rank() - 1);
  const int64_t length = data.elements(last_axis, data.rank());
  Walk walk;
  walk.loop(data.elements(0, batch),
            {count * length, data.elements(batch, data.rank()), count * depth});
  walk.loop(count, {length, 0, depth});
  return {walk, data, batch, last_axis, length};
}

Addressing element_addressing(const Operation& operation, int32_t indexed_axis) {
  const Shape& data = operation.input(0).shape;
  const Shape& indices = operation.input(1).shape;
  const size_t indexed = resolve_axis(indexed_axis, data.rank());
  Walk walk;
  for (size_t axis = 0; axis < data.rank(); ++axis) {
    const int64_t stride = stride_of(indices, axis);
    walk.loop(indices[axis], {stride, axis == indexed ? 0 : stride_of(data, axis), stride});
  }
  return {walk, data, indexed, indexed + 1, 1};
}

Addressing segment_addressing(const Operation& operation) {
  const Shape& segments = operation.output().shape;
  const int64_t length = stride_of(segments, 0);
  Walk walk;
  walk.loop(operation.input(1).shape.elements(), {length, 0, 1});
  return {walk, segments, 0, 1, length, true};
}

}  // namespace

Addressing addressing_of(const Operation& operation) {
  const Layer& layer = operation.layer();
  if (layer.is<Gather>()) return gather_addressing(operation);
  if (layer.is<SegmentReduce>()) return segment_addressing(operation);
  if (layer.is<ScatterNd>()) return tuple_addressing(operation, 0);
  if (const auto* tuples = layer.get_if<GatherNd>())
    return tuple_addressing(operation, static_cast<size_t>(tuples->batch_dims));
  const auto* gather = layer.get_if<GatherElements>();
  return element_addressing(operation,
                            gather != nullptr ? gather->axis : layer.as<ScatterElements>().axis);
}

ScatterFunction scatter_function(const Layer& layer) {
  if (const auto* segments = layer.get_if<SegmentReduce>()) return segments->function;
  return layer.is<ScatterNd>() ? layer.as<ScatterNd>().function
                               : layer.as<ScatterElements>().function;
}

int64_t update_origin(const Operation& operation, const void* starts) {
  const Shape& data = operation.input(0).shape;
  int64_t origin = 0;
  for (size_t axis = 0; axis < data.rank(); ++axis) {
    const int64_t start = index_at(starts, operation.input(2).type, axis);
    const int64_t last = data[axis] - operation.input(1).shape[axis];
    origin = (origin * data[axis]) + std::clamp<int64_t>(start, 0, last);
  }
  return origin;
}

int64_t reversed_steps(const Operation& operation, const void* lengths, size_t sample) {
  const Shape& data = operation.input(0).shape;
  const size_t time = resolve_axis(operation.as<ReverseSequences>().time_axis, data.rank());
  const int64_t length = index_at(lengths, operation.input(1).type, sample);
  return length > 0 ? checked_index(length - 1, time, data[time]) + 1 : 0;
}

}  // namespace lamina
