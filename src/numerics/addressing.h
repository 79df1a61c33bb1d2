#pragma once

// Where the layers that take indices as data read and write.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <utility>

#include "lamina/layers/indexing.h"
#include "lamina/operation.h"
#include "numerics/walk.h"

namespace lamina {

/// Pairs runs of the data with runs of a dense tensor: a gather's output or a scatter's updates.
struct Addressing {
  /// Over the dense tensor, the data's axes that no index addresses, and the indices.
  Walk walk;
  Shape data;
  /// Consecutive indices address the data's axes from `first_axis` up to `last_axis`.
  size_t first_axis;
  size_t last_axis;
  /// The elements in a run.
  int64_t length;
  /// Whether a negative index skips its run instead of counting from the end.
  bool skips_negative = false;
};

/// For a gather, a scatter or `SegmentReduce`, whose indices are input 1.
Addressing addressing_of(const Operation& operation);

/// Of a scatter or `SegmentReduce`.
ScatterFunction scatter_function(const Layer& layer);

/// Element `i` of an int32 or int64 tensor.
inline int64_t index_at(const void* indices, DataType type, size_t i) {
  return type == DataType::Int64 ? static_cast<const int64_t*>(indices)[i]
                                 : static_cast<const int32_t*>(indices)[i];
}

/// The element of an `UpdateSlice`'s output at which the update starts.
int64_t update_origin(const Operation& operation, const void* starts);

/// How many steps of a sample `ReverseSequences` reverses. Throws RunError if it has fewer.
int64_t reversed_steps(const Operation& operation, const void* lengths, size_t sample);

/// The columns that `Triangle` keeps of a row: the first, and the one past the last.
inline std::pair<int64_t, int64_t> kept_columns(const Triangle& layer, const int64_t* diagonal,
                                                int64_t row, int64_t columns) {
  const int64_t crossing =
      row + std::clamp(diagonal != nullptr ? *diagonal : 0, -row - 1, columns - row);
  if (layer.upper) return {std::max<int64_t>(crossing, 0), columns};
  return {0, std::min(crossing + 1, columns)};
}

}  // namespace lamina
