#include "lamina/layers/indexing.h"

#include <algorithm>

#include "layers/define.h"
#include "layers/index_geometry.h"
#include "layers/type_checks.h"

namespace lamina {
namespace {

void require_indices(const Operands& in, size_t slot) {
  in.require_type(slot, {DataType::Int32, DataType::Int64});
}

void append(Shape& shape, const Shape& from, size_t first, size_t last) {
  for (size_t axis = first; axis < last; ++axis) shape.push_back(from[axis]);
}

/// The leading extents that the data and the indices share.
Shape batch_shape(const Operands& in, size_t batch_axes) {
  Shape shape;
  for (size_t axis = 0; axis < batch_axes; ++axis) {
    shape.push_back(merge_extents(in[0].shape[axis], in[1].shape[axis], "the batch extents"));
  }
  return shape;
}

Outputs infer(const Gather& layer, const Operands& in) {
  require_indices(in, 1);
  const Shape& data = in[0].shape;
  const Shape& indices = in[1].shape;
  const size_t axis = resolve_axis(layer.axis, data.rank());
  const size_t batch = batch_axes(layer, indices.rank());
  if (batch > axis) invalid("batch_dims {} is above axis {}", batch, axis);
  Shape shape = batch_shape(in, batch);
  append(shape, data, batch, axis);
  append(shape, indices, batch, indices.rank());
  append(shape, data, axis + 1, data.rank());
  return {in.moved(shape)};
}

/// The shape of what indices [..., K] address; unranked while K is unknown.
Shape addressed_shape(const Operands& in, int32_t batch_dims) {
  require_indices(in, 1);
  in.require_rank_at_least(1, 1);
  const Shape& data = in[0].shape;
  const Shape& indices = in[1].shape;
  const auto batch = static_cast<size_t>(batch_dims);
  if (batch_dims < 0 || batch >= indices.rank() || batch > data.rank()) {
    invalid("batch_dims {} does not fit data {} and indices {}", batch_dims, to_string(data),
            to_string(indices));
  }
  if (indices.back() == kUnknown) return Shape::unranked();
  const auto depth = static_cast<size_t>(indices.back());
  if (depth > data.rank() - batch) {
    invalid("the indices address {} axes, but the data has {}", depth, data.rank() - batch);
  }
  Shape shape = batch_shape(in, batch);
  append(shape, indices, batch, indices.rank() - 1);
  append(shape, data, batch + depth, data.rank());
  return shape;
}

Outputs infer(const GatherNd& layer, const Operands& in) {
  return {in.moved(addressed_shape(in, layer.batch_dims))};
}

/// Along every axis but one, the indices' own positions address the data.
void check_element_indices(const Operands& in, int32_t indexed_axis) {
  require_indices(in, 1);
  const Shape& data = in[0].shape;
  in.require_rank(1, data.rank());
  const size_t indexed = resolve_axis(indexed_axis, data.rank());
  for (size_t axis = 0; axis < data.rank(); ++axis) {
    if (axis != indexed && data[axis] != kUnknown && in[1].shape[axis] > data[axis]) {
      invalid("indices {} reach past data {} along axis {}", to_string(in[1].shape),
              to_string(data), axis);
    }
  }
}

Outputs infer(const GatherElements& layer, const Operands& in) {
  check_element_indices(in, layer.axis);
  return {in.moved(in[1].shape)};
}

TensorInfo scattered(const Operands& in, ScatterFunction function, const Shape& updates) {
  in.require_same_type(2);
  in.require_shape(2, updates);
  if (function == ScatterFunction::Sub) require_number(in, 0);
  require_computable(in, 0);
  require_computable(in, 2);
  return in.computed(in[0].shape);
}

Outputs infer(const ScatterNd& layer, const Operands& in) {
  return {scattered(in, layer.function, addressed_shape(in, 0))};
}

Outputs infer(const ScatterElements& layer, const Operands& in) {
  check_element_indices(in, layer.axis);
  return {scattered(in, layer.function, in[1].shape)};
}

Outputs infer(const SegmentReduce& layer, const Operands& in) {
  if (layer.segments < 0) invalid("segments is {}; 0 or more is expected", layer.segments);
  in.require_one_element(0);
  require_indices(in, 1);
  const size_t listed = in[1].shape.rank();
  in.require_rank_at_least(2, listed);
  in.require_shape(1, Shape(in[2].shape.extents().first(listed)));
  Shape shape{layer.segments};
  append(shape, in[2].shape, listed, in[2].shape.rank());
  return {scattered(in, layer.function, in[2].shape).with_shape(shape)};
}

Outputs infer(const UpdateSlice&, const Operands& in) {
  const Shape& data = in[0].shape;
  in.require_same_type(1);
  in.require(in[1].quantization == in[0].quantization, 1, "the quantisation of input 0");
  in.require_rank(1, data.rank());
  require_indices(in, 2);
  in.require_shape(2, {static_cast<int64_t>(data.rank())});
  for (size_t axis = 0; axis < data.rank(); ++axis) {
    if (data[axis] != kUnknown && in[1].shape[axis] > data[axis])
      invalid("the update {} is larger than the data {}", to_string(in[1].shape), to_string(data));
  }
  return {in.moved(data)};
}

Outputs infer(const ReverseSequences& layer, const Operands& in) {
  const Shape& data = in[0].shape;
  const size_t batch = resolve_axis(layer.batch_axis, data.rank());
  if (resolve_axis(layer.time_axis, data.rank()) == batch)
    invalid("time_axis and batch_axis are both {}", batch);
  require_indices(in, 1);
  in.require_shape(1, {data[batch]});
  return {in.moved(data)};
}

Outputs infer(const Triangle&, const Operands& in) {
  in.require_rank_at_least(0, 2);
  in.require(!in[0].is_quantized(), 0, "a type without quantisation");
  in.require_type(1, {DataType::Int64});
  in.require_one_element(1);
  return {in.moved(in[0].shape)};
}

Outputs infer(const OneHot& layer, const Operands& in) {
  require_indices(in, 0);
  in.require_one_element(1);
  in.require_one_element(2);
  in.require_same_type(2, 1);
  in.require(in[2].quantization == in[1].quantization, 2, "the quantisation of input 1");
  if (layer.depth < 0) invalid("depth {} is negative", layer.depth);
  return {in.moved(with_new_axis(in[0].shape, layer.axis, layer.depth), 1)};
}

Outputs infer(const NonZero&, const Operands& in) {
  const Shape& shape = in[0].shape;
  return {{{shape.elements(), static_cast<int64_t>(shape.rank())}, DataType::Int64},
          {Shape(), DataType::Int64}};
}

Outputs infer(const Unique& layer, const Operands& in) {
  in.require_rank_at_least(0, 1);
  in.require(in[0].type != DataType::Bool, 0, "a numeric type");
  const int64_t rows = in[0].shape[0];
  check_index_type(layer.index_type, rows);
  const TensorInfo list{{rows}, layer.index_type};
  return {in.moved(in[0].shape), list, list, list, {Shape(), DataType::Int64}};
}

Outputs infer(const ShapeOf& layer, const Operands& in) {
  const Shape& shape = in[0].shape;
  check_index_type(layer.type, shape.rank() > 0 ? std::ranges::max(shape) : 0);
  return {{{shape.is_ranked() ? static_cast<int64_t>(shape.rank()) : kUnknown}, layer.type}};
}

Outputs infer(const Rank&, const Operands&) { return {{Shape(), DataType::Int32}}; }

Outputs infer(const Fill& layer, const Operands& in) {
  in.require_one_element(0);
  const Shape shape(layer.shape);
  if (!shape.is_static()) invalid("shape holds -1; 0 or more is expected");
  return {in.moved(shape)};
}

Outputs infer(const Range& layer, const Operands& in) {
  in.require_one_element(0);
  in.require_one_element(1);
  in.require_same_type(1);
  require_number(in, 0);
  if (layer.count < 0) invalid("count {} is negative", layer.count);
  return {in.computed({layer.count})};
}

AxisSources gather_sources(const Operation& operation, size_t, size_t axis) {
  const auto& layer = operation.as<Gather>();
  const size_t indexed = resolve_axis(layer.axis, operation.input(0).shape.rank());
  const size_t indices_rank = operation.input(1).shape.rank();
  const size_t batch = batch_axes(layer, indices_rank);
  if (axis < indexed) return {{0, axis}};
  if (axis - indexed < indices_rank - batch) return {{1, axis - indexed + batch}};
  return {{0, axis + 1 - (indices_rank - batch)}};
}

AxisSources gather_nd_sources(const Operation& operation, size_t, size_t axis) {
  if (axis + 1 < operation.input(1).shape.rank()) return {{1, axis}};
  return aligned_axes(operation, 1, axis);
}

AxisSources shape_of_indices(const Operation&, size_t, size_t axis) { return {{1, axis}}; }

}  // namespace

LAMINA_DEFINE_LAYER(Gather, .inputs = {"data", "indices"}, .axis_sources = gather_sources,
                    .only_moves = true);
LAMINA_DEFINE_LAYER(GatherNd, .inputs = {"data", "indices"}, .axis_sources = gather_nd_sources,
                    .only_moves = true);
LAMINA_DEFINE_LAYER(GatherElements, .inputs = {"data", "indices"}, .axis_sources = shape_of_indices,
                    .only_moves = true);
LAMINA_DEFINE_LAYER(ScatterNd, .inputs = {"data", "indices", "updates"},
                    .axis_sources = keeps_shape);
LAMINA_DEFINE_LAYER(ScatterElements, .inputs = {"data", "indices", "updates"},
                    .axis_sources = keeps_shape);
LAMINA_DEFINE_LAYER(SegmentReduce, .inputs = {"initial", "ids", "members"});
LAMINA_DEFINE_LAYER(UpdateSlice, .inputs = {"data", "update", "starts"},
                    .axis_sources = keeps_shape);
LAMINA_DEFINE_LAYER(ReverseSequences, .inputs = {"data", "lengths"}, .axis_sources = keeps_shape,
                    .only_moves = true);
LAMINA_DEFINE_LAYER(Triangle, .inputs = {"data", optional_slot("diagonal")},
                    .axis_sources = keeps_shape);
LAMINA_DEFINE_LAYER(OneHot, .inputs = {"indices", "on", "off"});
LAMINA_DEFINE_LAYER(NonZero, .outputs = {"coordinates", "count"});
LAMINA_DEFINE_LAYER(Unique, .outputs = {"rows", "firsts", "inverse", "occurrences", "count"},
                    .axis_sources = keeps_shape);
LAMINA_DEFINE_LAYER(ShapeOf, .takes_unranked = true);
LAMINA_DEFINE_LAYER(Rank, .takes_unranked = true);
LAMINA_DEFINE_LAYER(Fill, .inputs = {"value"});
LAMINA_DEFINE_LAYER(Range, .inputs = {"start", "step"});

}  // namespace lamina
