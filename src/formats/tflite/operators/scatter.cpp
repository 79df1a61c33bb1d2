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

/// `first`, then the extents of `shape` from `axis` on.
Integers led_by(Integers first, const Shape& shape, size_t axis) {
  first.insert(first.end(), shape.begin() + axis, shape.end());
  return first;
}

Tensors scatter_nd(Site& site) {
  const TensorId updates = stored_input(site, 1);
  const TensorId empty = zeros(site, site.integers(2), site.info(updates));
  return {site.add(ScatterNd{ScatterFunction::Add}, {empty, site.in(0), updates})};
}

Tensors sparse_to_dense(Site& site) {
  const Shape shape = site.shape(0, 0, 2);
  const int64_t count = shape.rank() > 0 ? shape[0] : 1;
  const TensorId positions = reshaped(site, site.in(0), {count, shape.rank() == 2 ? shape[1] : 1});
  return {
      site.add(ScatterNd{}, {site.add(Fill{site.integers(1)}, {stored_input(site, 3)}), positions,
                             site.add(BroadcastTo{{count}}, {stored_input(site, 2)})})};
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

TensorId combine_segments(Site& site, ScatterFunction function, int64_t segments) {
  const size_t id_rank = site.shape(1).rank();
  const TensorInfo data = site.info(site.in(0));
  const Integers shape = led_by({checked_add(segments, 1)}, site.shape(0, id_rank), id_rank);
  const TensorId initial =
      site.add(Fill{shape}, {scalar(site, identity(function, data.type), data)});
  // Members with a negative id are dropped, by way of a spare first row. The ids are looked up
  // before they are shifted past it, so that an error names the caller's own.
  const TensorId all = counting(site, std::max<int64_t>(segments, 1), site.info(1).type);
  const TensorId checked =
      site.add(Gather{}, {all, arithmetic(site, BinaryOperation::Maximum, site.in(1), 0)});
  const TensorId ids = arithmetic(site, BinaryOperation::Minimum, checked,
                                  arithmetic(site, BinaryOperation::Maximum, site.in(1), -1));
  const TensorId rows = arithmetic(site, BinaryOperation::Add, ids, 1);
  const TensorId combined =
      site.add(ScatterNd{function}, {initial, site.add(Stack{-1}, {rows}), site.in(0)});
  return slice_along(site, combined, 0, 1, segments);
}

template <ScatterFunction kFunction>
Tensors unsorted_segment(Site& site) {
  return {combine_segments(site, kFunction, checked_cast<uint32_t>(site.integer(2), "the count"))};
}

Tensors segment_sum(Site& site) {
  const Integers ids = site.integers(1);
  const int64_t last = ids.empty() ? -1 : std::max<int64_t>(std::ranges::max(ids), -1);
  return {combine_segments(site, ScatterFunction::Add, checked_add(last, 1))};
}

/// The start stays a tensor, since it moves on every run when this fills an attention cache.
Tensors dynamic_update_slice(Site& site) {
  const Shape whole = site.shape(0);
  const Shape part = site.shape(1, whole.rank(), whole.rank());
  if (site.shape(2) != Shape{static_cast<int64_t>(whole.rank())}) {
    invalid("the start has shape {}, for data of rank {}", to_string(site.shape(2)), whole.rank());
  }
  // Past the last axis that the update does not span, it is copied in whole rows.
  size_t axes = whole.rank();
  while (axes > 0 && part[axes - 1] == whole[axes - 1]) --axes;
  const TensorId start = cast(site, site.in(2), DataType::Int64);
  TensorId rows = zeros(site, {1}, {.type = DataType::Int64});
  for (size_t axis = 0; axis < axes; ++axis) {
    if (part[axis] > whole[axis]) {
      invalid("the update {} is larger than the data {}", to_string(part), to_string(whole));
    }
    TensorId first = slice_along(site, start, 0, static_cast<int64_t>(axis), 1);
    first = arithmetic(site, BinaryOperation::Maximum, first, 0);
    first = arithmetic(site, BinaryOperation::Minimum, first, whole[axis] - part[axis]);
    const TensorId outer = arithmetic(site, BinaryOperation::Mul, rows, whole[axis]);
    rows = arithmetic(site, BinaryOperation::Add, outer,
                      arithmetic(site, BinaryOperation::Add, first, counting(site, part[axis])));
    rows = reshaped(site, rows, {part.elements(0, axis + 1), 1});
  }
  const int64_t count = part.elements(0, axes);
  const int64_t row = whole.elements(axes, whole.rank());
  const TensorId updated =
      site.add(ScatterNd{}, {reshaped(site, stored_input(site, 0), {whole.elements(0, axes), row}),
                             reshaped(site, rows, {count, 1}),
                             reshaped(site, stored_input(site, 1), {count, row})});
  return {reshaped(site, updated, extents(whole))};
}

/// `others` with the vectors of `diagonal` on the diagonals of its last two axes.
TensorId with_diagonal(Site& site, TensorId others, TensorId diagonal, int64_t rows,
                       int64_t columns) {
  const TensorId on_diagonal =
      compare(site, ComparisonOperation::Equal, reshaped(site, counting(site, rows), {rows, 1}),
              counting(site, columns));
  // The vectors run along the shorter side.
  const TensorId spread = site.add(Stack{rows <= columns ? -1 : -2}, {diagonal});
  return site.add(Select{}, {on_diagonal, spread, others});
}

Tensors matrix_diag(Site& site) {
  const int64_t size = site.shape(0, 1).back();
  const TensorId diagonal = stored_input(site, 0);
  return {with_diagonal(site, scalar(site, 0, site.info(diagonal)), diagonal, size, size)};
}

Tensors matrix_set_diag(Site& site) {
  const Shape shape = site.shape(0, 2);
  return {with_diagonal(site, stored_input(site, 0), stored_input(site, 1), shape[shape.rank() - 2],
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
