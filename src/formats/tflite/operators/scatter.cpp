// Operators that place values at computed positions.

#include <algorithm>
#include <limits>

#include "core/checked.h"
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

Value combine_segments(Site& site, ScatterFunction function, int64_t segments) {
  const Shape data = site.shape(0, site.shape(1).rank());
  const Integers shape =
      joined({checked_add(segments, 1)}, {data.begin() + site.in(1).rank(), data.end()});
  const Value initial =
      add_layer(Fill{shape}, {scalar_like(site.in(0), identity(function, site.in(0).type()))});
  // Members with a negative id are dropped, by way of a spare first row. The ids are looked up
  // before they are shifted past it, so that an error names the caller's own.
  const Value all = iota(site.graph(), std::max<int64_t>(segments, 1), 0, site.in(1).type());
  const Value checked = gather(all, maximum(site.in(1), 0), 0);
  const Value rows = minimum(checked, maximum(site.in(1), -1)) + 1;
  const Value combined = add_layer(ScatterNd{function}, {initial, unsqueeze(rows, -1), site.in(0)});
  return slice(combined, 0, 1, segments);
}

template <ScatterFunction kFunction>
Values unsorted_segment(Site& site) {
  return {combine_segments(site, kFunction, checked_cast<uint32_t>(site.integer(2), "the count"))};
}

Values segment_sum(Site& site) {
  const Integers ids = site.integers(1);
  const int64_t last = ids.empty() ? -1 : std::max<int64_t>(std::ranges::max(ids), -1);
  return {combine_segments(site, ScatterFunction::Add, checked_add(last, 1))};
}

/// The start stays a tensor, since it moves on every run when this fills an attention cache.
Values dynamic_update_slice(Site& site) {
  const Shape whole = site.shape(0);
  const Shape part = site.shape(1, whole.rank(), whole.rank());
  if (site.shape(2) != Shape{static_cast<int64_t>(whole.rank())}) {
    invalid("the start has shape {}, for data of rank {}", to_string(site.shape(2)), whole.rank());
  }
  // Past the last axis that the update does not span, it is copied in whole rows.
  size_t axes = whole.rank();
  while (axes > 0 && part[axes - 1] == whole[axes - 1]) --axes;
  const Value start = cast(site.in(2), DataType::Int64);
  Value rows = vector_of(site.graph(), {0});
  for (size_t axis = 0; axis < axes; ++axis) {
    if (part[axis] > whole[axis]) {
      invalid("the update {} is larger than the data {}", to_string(part), to_string(whole));
    }
    const Value first = clamp(slice(start, 0, static_cast<int64_t>(axis), 1), 0,
                              static_cast<double>(whole[axis] - part[axis]));
    rows = (rows * static_cast<double>(whole[axis])) + (first + iota(site.graph(), part[axis]));
    rows = reshape(rows, {part.elements(0, axis + 1), 1});
  }
  const int64_t count = part.elements(0, axes);
  const int64_t row = whole.elements(axes, whole.rank());
  const Value updated = add_layer(
      ScatterNd{}, {reshape(stored_input(site, 0), {whole.elements(0, axes), row}),
                    reshape(rows, {count, 1}), reshape(stored_input(site, 1), {count, row})});
  return {reshape(updated, site.in(0).shape())};
}

/// `others` with the vectors of `diagonal` on the diagonals of its last two axes.
Value with_diagonal(Value others, Value diagonal, int64_t rows, int64_t columns) {
  const Value on_diagonal = equal(iota(others.graph(), rows, 1), iota(others.graph(), columns));
  // The vectors run along the shorter side.
  return where(on_diagonal, add_layer(Stack{rows <= columns ? -1 : -2}, {diagonal}), others);
}

Values matrix_diag(Site& site) {
  const int64_t size = site.shape(0, 1).back();
  const Value diagonal = stored_input(site, 0);
  return {with_diagonal(scalar_like(diagonal, 0), diagonal, size, size)};
}

Values matrix_set_diag(Site& site) {
  const Shape shape = site.shape(0, 2);
  return {with_diagonal(stored_input(site, 0), stored_input(site, 1), shape[shape.rank() - 2],
                        shape.back())};
}

constexpr Translator kScatterTranslators[] = {
    {"DYNAMIC_UPDATE_SLICE", dynamic_update_slice, {.extents = Extents::All}},
    {"MATRIX_DIAG", matrix_diag, {.extents = Extents::Channels}},
    {"MATRIX_SET_DIAG", matrix_set_diag, {.extents = Extents::All}},
    {"SCATTER_ND", scatter_nd, {.values = {2}}},
    {"SEGMENT_SUM", segment_sum, {{1}, Extents::All}},
    {"SPARSE_TO_DENSE", sparse_to_dense, {{1}, Extents::All}},
    {"UNSORTED_SEGMENT_MAX", unsorted_segment<ScatterFunction::Max>, {{2}, Extents::All}},
    {"UNSORTED_SEGMENT_MIN", unsorted_segment<ScatterFunction::Min>, {{2}, Extents::All}},
    {"UNSORTED_SEGMENT_PROD", unsorted_segment<ScatterFunction::Mul>, {{2}, Extents::All}},
    {"UNSORTED_SEGMENT_SUM", unsorted_segment<ScatterFunction::Add>, {{2}, Extents::All}},
};

}  // namespace

std::span<const Translator> scatter_translators() { return kScatterTranslators; }

}  // namespace lamina::tflite
