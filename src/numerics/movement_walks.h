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

/// To an `UpdateSlice`'s output from its update, were that to start at the first element.
Walk update_walk(const Operation& operation);

/// For `SpaceToBatchNd`, whose padding they leave out, and `BatchToSpaceNd`.
std::vector<Walk> batch_walks(const Operation& operation);

/// One for each input of `Concat` or `Stack`, or for each output of `Splitter`.
std::vector<Walk> piece_walks(const Operation& operation);

}  // namespace lamina
