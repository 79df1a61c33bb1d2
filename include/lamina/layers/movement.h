#pragma once

#include <cstdint>
#include <vector>

#include "lamina/layer.h"
#include "lamina/layers/window.h"

namespace lamina {

// These layers move elements of any type without changing them, so outputs keep the input's
// quantisation. Only `Concat` and `Stack` requantise. Negative axes count from the end.

struct Reshape {
  /// One extent may be -1, and is then whatever is left.
  std::vector<int64_t> shape{};
  LAMINA_LAYER(Reshape, shape)
};

/// Output axis `i` comes from input axis `permutation[i]`, as in NumPy.
struct Transpose {
  std::vector<int64_t> permutation{};
  LAMINA_LAYER(Transpose, permutation)
};

/// Input axis `i` goes to output axis `mapping[i]`: the inverse of `Transpose`. Graphs and
/// operations hold the equal `Transpose` in its place, so no backend meets this one.
struct Permute {
  std::vector<int64_t> mapping{};
  LAMINA_LAYER(Permute, mapping)
};

struct Concat {
  int32_t axis = 0;
  LAMINA_LAYER(Concat, axis)
};

/// Cuts `axis` into pieces of these sizes, one for each output. One size may be -1, for the rest.
struct Splitter {
  int32_t axis = 0;
  std::vector<int64_t> sizes{};
  LAMINA_LAYER(Splitter, axis, sizes)
};

/// Joins inputs of one shape along a new axis.
struct Stack {
  int32_t axis = 0;
  LAMINA_LAYER(Stack, axis)
};

/// One entry for each axis. A size of -1 runs to the end.
struct Slice {
  std::vector<int64_t> begin{};
  std::vector<int64_t> size{};
  LAMINA_LAYER(Slice, begin, size)
};

/// Python's slicing, as TensorFlow spells it: bit `i` of a mask applies to entry `i`, bounds clamp,
/// and axes past the last entry are kept whole.
struct StridedSlice {
  std::vector<int64_t> begin{};
  std::vector<int64_t> end{};
  std::vector<int64_t> strides{};
  int32_t begin_mask = 0;
  int32_t end_mask = 0;
  int32_t shrink_axis_mask = 0;
  int32_t ellipsis_mask = 0;
  int32_t new_axis_mask = 0;
  LAMINA_LAYER(StridedSlice, begin, end, strides, begin_mask, end_mask, shrink_axis_mask,
               ellipsis_mask, new_axis_mask)
};

LAMINA_ENUM(PadMode, Constant,
            Reflect,    // c b | a b c | b a
            Symmetric,  // b a | a b c | c b
            Edge,       // a a | a b c | c c
            Wrap        // b c | a b c | a b
)

/// `Constant` fills with the optional second input, one stored element of the input's type, or else
/// with a real zero. Amounts are not negative.
struct Pad {
  std::vector<int64_t> before{};
  std::vector<int64_t> after{};
  PadMode mode = PadMode::Constant;
  LAMINA_LAYER(Pad, before, after, mode)
};

struct ReverseV2 {
  std::vector<int64_t> axes{};
  LAMINA_LAYER(ReverseV2, axes)
};

struct Tile {
  std::vector<int64_t> multiples{};
  LAMINA_LAYER(Tile, multiples)
};

struct BroadcastTo {
  std::vector<int64_t> shape{};
  LAMINA_LAYER(BroadcastTo, shape)
};

/// With G groups of size S along `axis`, output `i * G + j` is input `j * S + i`.
struct ChannelShuffle {
  int32_t groups = 1;
  int32_t axis = -1;
  LAMINA_LAYER(ChannelShuffle, groups, axis)
};

/// The deep channel is `(row * block + column) * C + c`.
struct SpaceToDepth {
  int32_t block = 2;
  Layout layout = Layout::ChannelsLast;
  LAMINA_LAYER(SpaceToDepth, block, layout)
};

struct DepthToSpace {
  int32_t block = 2;
  Layout layout = Layout::ChannelsLast;
  LAMINA_LAYER(DepthToSpace, block, layout)
};

/// Pads the first `block.size()` spatial axes with real zeros, then moves each cell of a block to
/// its own batch: output batch = cell * N + n.
struct SpaceToBatchNd {
  std::vector<int64_t> block{};
  std::vector<int64_t> pad_before{};
  std::vector<int64_t> pad_after{};
  Layout layout = Layout::ChannelsLast;
  LAMINA_LAYER(SpaceToBatchNd, block, pad_before, pad_after, layout)
};

/// The inverse of `SpaceToBatchNd`.
struct BatchToSpaceNd {
  std::vector<int64_t> block{};
  std::vector<int64_t> crop_before{};
  std::vector<int64_t> crop_after{};
  Layout layout = Layout::ChannelsLast;
  LAMINA_LAYER(BatchToSpaceNd, block, crop_before, crop_after, layout)
};

}  // namespace lamina
