// Operators that place values at computed positions.

#include <algorithm>
#include <limits>

#include "core/checked.h"
#include "lamina/layers/control_flow.h"
#include "lamina/layers/indexing.h"
#include "lamina/layers/movement.h"
#include "tflite/operators/pieces.h"
#include "tflite/translators.h"

namespace lamina::tflite {
namespace {

Values scatter_nd(Site& site) {
  const Value updates = stored_input(site, 1);
  const Value empty = add_layer(Fill{site.integers(2)}, {scalar_like(updates, 0)});
  return {add_layer(ScatterNd{ScatterFunction::Add}, {empty, site.in(0), updates})};
}

Values sparse_to_dense(Site& site) {
  const Shape shape = site.shape(0, 0, 2);
  const int64_t count = shape.rank() > 0 ? shape[0] : 1;
  const Value positions = reshape(site.in(0), {count, shape.rank() == 2 ? shape[1] : 1});
  return {add_layer(ScatterNd{}, {add_layer(Fill{site.integers(1)}, {stored_input(site, 3)}),
                                  positions, broadcast_to(stored_input(site, 2), {count})})};
}

/// What a segment without members holds.
double identity(ScatterFunction function, DataType type) {
  if (function == ScatterFunction::Add) return 0;
  if (function == ScatterFunction::Mul) return 1;
  // An integer type saturates to its own extreme.
  const double largest = type == DataType::Float32 ? std::numeric_limits<float>::max()
                                                   : std::numeric_limits<double>::max();
  return function == ScatterFunction::Min ? largest : -largest;
}

Value combine_segments(ScatterFunction function, int64_t segments, Value members, Value ids) {
  return add_layer(SegmentReduce{segments, function},
                   {scalar_like(members, identity(function, members.type())), ids, members});
}

template <ScatterFunction kFunction>
Values unsorted_segment(Site& site) {
  const auto segments = checked_cast<uint32_t>(site.integer(2), "the count");
  return {combine_segments(kFunction, segments, site.in(0), site.in(1))};
}

/// The ids are sorted, so only the last decides the output's shape, and the others are mere data.
Values segment_sum(Site& site) {
  const Value members = site.in(0);
  const Value ids = site.in(1);
  const int64_t count = site.shape(1, 1, 1)[0];
  if (count == 0) return {combine_segments(ScatterFunction::Add, 0, members, ids)};
  const auto sum = [](Graph& graph, std::span<const TensorId> inputs) {
    const Values in = values_of(graph, inputs);
    const int64_t segments = checked_add(std::max<int64_t>(in[2].integer(), -1), 1);
    return std::vector{combine_segments(ScatterFunction::Add, segments, in[0], in[1]).id()};
  };
  TensorInfo output = members.info();
  output.shape[members.axis(0)] = kUnknown;
  return {add_layer(Deferred{site.op().type, {2}, {output}, sum},
                    {members, ids, slice(ids, 0, count - 1, 1)})};
}

Values dynamic_update_slice(Site& site) {
  return {add_layer(UpdateSlice{}, {stored_input(site, 0), stored_input(site, 1), site.in(2)})};
}

/// `matrices` with the vectors of `diagonal` on the diagonals of its last two axes.
Value with_diagonal(Value matrices, Value diagonal) {
  const int64_t columns = matrices.extent(-1);
  const int64_t length = std::min(matrices.extent(-2), columns);
  const Integers batch = part(matrices.shape(), 0, matrices.rank() - 2);
  if (diagonal.shape() != joined(batch, {length})) {
    invalid("the diagonal {} does not fit {}", to_string(diagonal.info()),
            to_string(matrices.info()));
  }
  const Value cells = iota(matrices.graph(), length) * static_cast<double>(checked_add(columns, 1));
  const Value flat = reshape(matrices, joined(batch, {checked_mul(matrices.extent(-2), columns)}));
  return reshape(
      add_layer(ScatterElements{-1}, {flat, broadcast_to(cells, diagonal.shape()), diagonal}),
      matrices.shape());
}

Values matrix_diag(Site& site) {
  const Value diagonal = stored_input(site, 0);
  const Integers shape = joined(diagonal.shape(), {diagonal.extent(-1)});
  return {with_diagonal(add_layer(Fill{shape}, {scalar_like(diagonal, 0)}), diagonal)};
}

Values matrix_set_diag(Site& site) {
  return {with_diagonal(stored_input(site, 0), stored_input(site, 1))};
}

constexpr Translator kScatterTranslators[] = {
    {"DYNAMIC_UPDATE_SLICE", dynamic_update_slice},
    {"MATRIX_DIAG", matrix_diag, {.extents = Extents::All}},
    {"MATRIX_SET_DIAG", matrix_set_diag, {.extents = Extents::All}},
    {"SCATTER_ND", scatter_nd, {.values = {2}}},
    {"SEGMENT_SUM", segment_sum, {.extents = Extents::All}},
    {"SPARSE_TO_DENSE", sparse_to_dense, {{1}, Extents::All}},
    {"UNSORTED_SEGMENT_MAX", unsorted_segment<ScatterFunction::Max>, {.values = {2}}},
    {"UNSORTED_SEGMENT_MIN", unsorted_segment<ScatterFunction::Min>, {.values = {2}}},
    {"UNSORTED_SEGMENT_PROD", unsorted_segment<ScatterFunction::Mul>, {.values = {2}}},
    {"UNSORTED_SEGMENT_SUM", unsorted_segment<ScatterFunction::Add>, {.values = {2}}},
};

}  // namespace

std::span<const Translator> scatter_translators() { return kScatterTranslators; }

}  // namespace lamina::tflite
