#include "lamina/layers/indexing.h"

#include <algorithm>
#include <utility>

#include "conformance/generators.h"
#include "conformance/layers/parts.h"

namespace lamina::conformance {
namespace {

DataType any_index_type(Draft& draft) { return draft.any_kind(kIndices).type; }

TensorId indices(Draft& draft, const Shape& shape, std::span<const int64_t> extents) {
  const Values values{.pattern = Values::Pattern::Indices,
                      .extents = {extents.begin(), extents.end()}};
  return draft.operand_of({shape, any_index_type(draft)}, values);
}

/// The first `batch_axes` of `data`, and up to two more.
Shape index_shape(Draft& draft, const Shape& data, size_t batch_axes) {
  Shape shape(data.extents().first(batch_axes));
  for (size_t axes = draft.below(3); axes > 0; --axes) {
    shape.push_back(draft.one_in(30) ? 0 : draft.between(1, 3));
  }
  return shape;
}

void gather(Draft& draft) {
  const Shape shape = draft.filled_shape(1);
  const size_t axis = draft.below(shape.rank());
  const size_t batch_axes = draft.one_in(3) ? draft.below(axis + 1) : 0;
  const Gather layer{draft.spelled(axis, shape.rank()), static_cast<int32_t>(batch_axes)};
  draft.add(layer,
            {draft.operand(shape, anything()), indices(draft, index_shape(draft, shape, batch_axes),
                                                       shape.extents().subspan(axis, 1))});
}

void gather_nd(Draft& draft) {
  const Shape shape = draft.filled_shape(1);
  const size_t batch_axes = draft.one_in(3) ? draft.below(shape.rank()) : 0;
  const size_t count = 1 + draft.below(shape.rank() - batch_axes);
  Shape positions = index_shape(draft, shape, batch_axes);
  positions.push_back(static_cast<int64_t>(count));
  draft.add(GatherNd{static_cast<int32_t>(batch_axes)},
            {draft.input(shape, anything()),
             indices(draft, positions, shape.extents().subspan(batch_axes, count))});
}

/// No larger than `data`, except along `axis`.
Shape element_index_shape(Draft& draft, Shape data, size_t axis) {
  for (size_t other = 0; other < data.rank(); ++other) {
    if (other == axis || draft.one_in(4)) {
      data[other] = draft.between(1, data[other] + (other == axis ? 2 : 0));
    }
  }
  return data;
}

void gather_elements(Draft& draft) {
  const Shape shape = draft.filled_shape(1);
  const size_t axis = draft.below(shape.rank());
  const GatherElements layer{draft.spelled(axis, shape.rank())};
  draft.add(layer,
            {draft.input(shape, anything()), indices(draft, element_index_shape(draft, shape, axis),
                                                     shape.extents().subspan(axis, 1))});
}

ScatterFunction any_scatter_function(Draft& draft) {
  return draft.kind().type == DataType::Bool ? ScatterFunction::Update
                                             : draft.any<ScatterFunction>();
}

void scatter(Draft& draft, const Layer& layer, const Shape& shape, const Shape& updates,
             TensorId positions) {
  const TensorInfo info = draft.describe(draft.kind(), shape);
  draft.add(layer, {draft.input_of(info), positions, draft.operand_of(info.with_shape(updates))});
}

void scatter_nd(Draft& draft) {
  const Shape shape = draft.filled_shape(1);
  const size_t count = 1 + draft.below(shape.rank());
  Shape positions = index_shape(draft, shape, 0);
  Shape updates = positions;
  positions.push_back(static_cast<int64_t>(count));
  for (const int64_t extent : shape.extents().subspan(count)) updates.push_back(extent);
  const ScatterNd layer{any_scatter_function(draft)};
  scatter(draft, layer, shape, updates, indices(draft, positions, shape.extents().first(count)));
}

void scatter_elements(Draft& draft) {
  const Shape shape = draft.filled_shape(1);
  const size_t axis = draft.below(shape.rank());
  const Shape updates = element_index_shape(draft, shape, axis);
  const ScatterElements layer{draft.spelled(axis, shape.rank()), any_scatter_function(draft)};
  scatter(draft, layer, shape, updates, indices(draft, updates, shape.extents().subspan(axis, 1)));
}

void segment_reduce(Draft& draft) {
  const Shape shape = draft.shape(1);
  const Shape listed(shape.extents().first(draft.flip() ? 1 : draft.below(shape.rank() + 1)));
  const SegmentReduce layer{draft.between(1, 7), any_scatter_function(draft)};
  const TensorInfo members = draft.describe(draft.kind(), shape);
  // Near 1, so that a long product stays finite.
  const bool multiplies = layer.function == ScatterFunction::Mul && is_float(members.type);
  draft.add(layer,
            {draft.operand_of(members.with_shape({})),
             draft.operand_of({listed, any_index_type(draft)}, whole(-1, layer.segments - 1)),
             draft.input_of(members, multiplies ? Values{0.98, 1.02} : Values{})});
}

void update_slice(Draft& draft) {
  const TensorInfo data = draft.describe(draft.kind(), draft.shape());
  Shape part = data.shape;
  for (size_t axis = 0; axis < part.rank(); ++axis) {
    if (draft.flip()) part[axis] = draft.between(part[axis] / 3, part[axis]);
  }
  const TensorInfo starts{{static_cast<int64_t>(part.rank())}, any_index_type(draft)};
  draft.add(UpdateSlice{},
            {draft.input_of(data, anything()), draft.operand_of(data.with_shape(part), anything()),
             draft.operand_of(starts, whole(-2, 9))});
}

void reverse_sequences(Draft& draft) {
  const Shape shape = draft.shape(2);
  const std::vector<int64_t> axes = draft.permutation(shape.rank());
  const auto time = static_cast<size_t>(axes[0]);
  const auto batch = static_cast<size_t>(axes[1]);
  const ReverseSequences layer{draft.spelled(time, shape.rank()),
                               draft.spelled(batch, shape.rank())};
  draft.add(layer,
            {draft.input(shape, anything()),
             draft.operand_of({{shape[batch]}, any_index_type(draft)}, whole(-1, shape[time]))});
}

void triangle(Draft& draft) {
  const Triangle layer{draft.flip()};
  const Shape shape = draft.shape(2);
  std::vector<TensorId> inputs{draft.input(shape, anything())};
  if (draft.flip()) {
    const Values diagonals = whole(-shape[shape.rank() - 2] - 1, shape.back() + 1);
    inputs.push_back(draft.operand_of({{}, DataType::Int64}, diagonals));
  }
  draft.add(layer, inputs);
}

void one_hot(Draft& draft) {
  const Shape shape = draft.shape(0, 5);
  const OneHot layer{draft.between(1, 5),
                     draft.spelled(draft.below(shape.rank() + 1), shape.rank() + 1)};
  const TensorInfo value = draft.describe(draft.kind(), {});
  draft.add(layer, {draft.input_of({shape, any_index_type(draft)}, whole(-2, layer.depth + 1)),
                    draft.operand_of(value), draft.operand_of(value)});
}

void non_zero(Draft& draft) {
  const Values values = draft.flip() ? whole(0, 1) : anything();
  draft.add(NonZero{}, {draft.input(draft.shape(), values)});
}

void unique(Draft& draft) {
  const Unique layer{draft.flip(), any_index_type(draft)};
  Shape shape = draft.shape(1, 3);
  if (draft.flip()) shape = {shape.elements()};
  const Values values = draft.flip() ? whole(0, draft.pick({1, 3, 100})) : anything();
  draft.add(layer, {draft.input(shape, values)});
}

void shape_of(Draft& draft) {
  const ShapeOf layer{any_index_type(draft)};
  draft.add(layer, {draft.input(draft.shape())});
}

void rank(Draft& draft) { draft.add(Rank{}, {draft.input(draft.shape())}); }

void fill(Draft& draft) {
  const Fill layer{to_vector(draft.shape())};
  draft.add(layer, {draft.input(draft.flip() ? Shape{} : Shape{1}, anything())});
}

void range(Draft& draft) {
  const Range layer{draft.one_in(20) ? 0 : draft.extent()};
  draft.add(layer, {draft.input({}), draft.operand({})});
}

}  // namespace

void add_indexing_generators(GeneratorTable& table) {
  table.add<Gather>(kAll, gather, moved_bound, 3);
  table.add<GatherNd>(kAll, gather_nd, moved_bound);
  table.add<GatherElements>(kAll, gather_elements, moved_bound);
  table.add<ScatterNd>(kAll, scatter_nd, scatter_bound);
  table.add<ScatterElements>(kAll, scatter_elements, scatter_bound);
  table.add<SegmentReduce>(kAll, segment_reduce, scatter_bound);
  table.add<UpdateSlice>(kAll, update_slice, moved_bound);
  table.add<ReverseSequences>(kAll, reverse_sequences, moved_bound);
  table.add<Triangle>(kFloats | kIntegers | only(DataType::Bool), triangle, moved_bound);
  table.add<OneHot>(kAll, one_hot, moved_bound);
  table.add<NonZero>(kAll, non_zero, moved_bound);
  table.add<Unique>(kNumbers, unique, moved_bound);
  table.add<ShapeOf>(kAll, shape_of, moved_bound);
  table.add<Rank>(kAll, rank, moved_bound);
  table.add<Fill>(kAll, fill, moved_bound);
  table.add<Range>(kFloats | kIntegers, range, sum_bound);
}

}  // namespace lamina::conformance
