#pragma once

#include <cstdint>
#include <vector>

#include "lamina/data_type.h"
#include "lamina/layer.h"

namespace lamina {

// Indices are int32 or int64, and negative ones count from the end. One that is out of range fails
// the run with a RunError.

/// Data and indices. The indices' shape, less its first `batch_dims` axes, replaces `axis`.
struct Gather {
  int32_t axis = 0;
  int32_t batch_dims = 0;
  LAMINA_LAYER(Gather, axis, batch_dims)
};

/// Data and indices [..., K], which address the K axes after the first `batch_dims`.
struct GatherNd {
  int32_t batch_dims = 0;
  LAMINA_LAYER(GatherNd, batch_dims)
};

/// Data and indices of one rank. The output has the indices' shape; each replaces the position
/// along `axis`.
struct GatherElements {
  int32_t axis = 0;
  LAMINA_LAYER(GatherElements, axis)
};

LAMINA_ENUM(ScatterFunction, Update, Add, Sub, Mul, Max, Min)

/// Data, indices [..., K] and updates. Updates apply in order, so duplicates accumulate.
struct ScatterNd {
  ScatterFunction function = ScatterFunction::Update;
  LAMINA_LAYER(ScatterNd, function)
};

/// Data, indices and updates: the inverse of `GatherElements`.
struct ScatterElements {
  int32_t axis = 0;
  ScatterFunction function = ScatterFunction::Update;
  LAMINA_LAYER(ScatterElements, axis, function)
};

/// A one-element initial value, ids, and members whose shape starts with the ids'. Each of the
/// output's `segments` rows starts as that value, and is updated by the members with its id, in
/// order. A negative id drops its member.
struct SegmentReduce {
  int64_t segments = 0;
  ScatterFunction function = ScatterFunction::Add;
  LAMINA_LAYER(SegmentReduce, segments, function)
};

/// Copies the data, and writes an update of the same rank over part of it. The third input has an
/// index for each axis, where that part starts. Each is clamped so that the update fits.
struct UpdateSlice {
  LAMINA_LAYER(UpdateSlice)
};

/// Data, and a length for each index of `batch_axis`. So many of that sample's first steps along
/// `time_axis` are reversed. A negative length reverses nothing, and one that is too long fails the
/// run.
struct ReverseSequences {
  int32_t time_axis = 0;
  int32_t batch_axis = 1;
  LAMINA_LAYER(ReverseSequences, time_axis, batch_axis)
};

/// Keeps one side of a diagonal of the last two axes, with the diagonal itself, and zeroes the
/// other. The optional int64 input says how far right of the main diagonal that one lies. The data
/// are not quantised.
struct Triangle {
  bool upper = true;
  LAMINA_LAYER(Triangle, upper)
};

/// Indices, then the one-element values for on and for off. A new axis of `depth` cells appears at
/// `axis`. Here an index outside [0, depth) is no error, and leaves every cell off.
struct OneHot {
  int64_t depth = 1;
  int32_t axis = -1;
  LAMINA_LAYER(OneHot, depth, axis)
};

/// The coordinates of the elements that are not zero, as int64 [elements, rank] padded with zeros,
/// and their count as an int64 scalar. Cut the padding off with a `Deferred` slice.
struct NonZero {
  LAMINA_LAYER(NonZero)
};

/// Finds the distinct rows along the first axis. All NaNs are one value, which sorts last. Gives
/// those rows, where each first occurs, which of them each of the input's rows is, how often each
/// occurs, and their count as an int64 scalar. All but that have a row for each of the input's, and
/// are padded with stored zeros.
struct Unique {
  /// Whether the rows ascend, as a dictionary's words do. Otherwise they are in the order in which
  /// they first occur.
  bool sorted = true;
  DataType index_type = DataType::Int64;
  LAMINA_LAYER(Unique, sorted, index_type)
};

/// The input's extents, as a vector.
struct ShapeOf {
  DataType type = DataType::Int32;
  LAMINA_LAYER(ShapeOf, type)
};

/// The number of axes, as an int32 scalar.
struct Rank {
  LAMINA_LAYER(Rank)
};

/// Repeats its one-element input.
struct Fill {
  std::vector<int64_t> shape{};
  LAMINA_LAYER(Fill, shape)
};

/// One-element start and step give the vector `start + i * step` for `i` below `count`.
struct Range {
  int64_t count = 0;
  LAMINA_LAYER(Range, count)
};

}  // namespace lamina
