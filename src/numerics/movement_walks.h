#pragma once

// The layers that only move elements, as walks for `copy_elements`: to the output from the input.
// Some output must have elements.

#include <vector>

#include "lamina/operation.h"
#include "numerics/walk.h"

namespace lamina {

Walk transpose_walk(const Operation& operation);
/// For `Slice`, `StridedSlice` and `ReverseV2`.
Walk slicing_walk(const Operation& operation);
Walk tile_walk(const Operation& operation);
/// For `ChannelShuffle`.
Walk shuffle_walk(const Operation& operation);
Walk space_to_depth_walk(const Operation& operation);
Walk depth_to_space_walk(const Operation& operation);
/// Covers all of a `Pad`'s output but the padding.
Walk pad_walk(const Operation& operation);

/// Two copies, by way of the padded image, which has as many elements as the batched tensor.
struct BatchWalks {
  /// For `SpaceToBatchNd`, it leaves out the padding.
  Walk to_padded;
  Walk from_padded;
};

/// For `SpaceToBatchNd` and `BatchToSpaceNd`.
BatchWalks batch_walks(const Operation& operation);

/// One for each input of `Concat` or `Stack`, or for each output of `Splitter`.
std::vector<Walk> piece_walks(const Operation& operation);

}  // namespace lamina
