#pragma once

// Each rewrite looks at one node and at what computes its inputs, and may offer a replacement.

#include "rewrite/passes/rewriter.h"

namespace lamina {

using Rewrite = Replacement (*)(Rewriter&, const Node&);

/// Drops layers that change nothing, and merges consecutive reshapes, transposes and bitcasts.
Replacement remove_identity(Rewriter& graph, const Node& node);
/// Picks one spelling where there are several: a depthwise convolution for one with a group for
/// each channel, a multiply and an add for constant batch normalisation.
Replacement canonicalize(Rewriter& graph, const Node& node);

/// Turns dequantise, float layer, quantise into the quantised layer.
Replacement fuse_qdq_group(Rewriter& graph, const Node& node);

// These find a composite layer in the pieces that exporters leave of it.
Replacement recognize_activation(Rewriter& graph, const Node& node);
Replacement recognize_normalization(Rewriter& graph, const Node& node);
Replacement recognize_rotary_embedding(Rewriter& graph, const Node& node);
Replacement recognize_attention(Rewriter& graph, const Node& node);

/// Turns quantising by a tensor's range, a product of integers and scaling into one layer.
Replacement fuse_dynamic_quantization(Rewriter& graph, const Node& node);
/// Lets a product or a lookup read large weights in the 4, 8 or 16 bits that they are stored in.
Replacement keep_weights_compressed(Rewriter& graph, const Node& node);

/// Turns a product with a constant matrix into `FullyConnected`. Its weights are [O, I], unless
/// they are large floats, which stay as they are stored.
Replacement use_fully_connected(Rewriter& graph, const Node& node);
/// Folds a per-channel multiply or add into the weights and bias of the layer before it.
Replacement fold_into_weights(Rewriter& graph, const Node& node);
/// Folds zero padding into the convolution after it. Pooling is left alone, since its own padding
/// supplies no values.
Replacement fold_padding(Rewriter& graph, const Node& node);
/// Turns a convolution between `SpaceToBatchNd` and `BatchToSpaceNd` into a dilated one.
Replacement use_dilation(Rewriter& graph, const Node& node);

/// Moves a 1x1 convolution ahead of an upsampling, also where that is joined to other channels.
Replacement convolve_before_upsampling(Rewriter& graph, const Node& node);
/// A larger window on pixels that are merely repeated becomes a transposed convolution of the
/// originals, which adds up the taps that fall on each.
Replacement convolve_in_phases(Rewriter& graph, const Node& node);
/// Between two products, drops the channels that are always zero or whose weights all are.
Replacement remove_dead_channels(Rewriter& graph, const Node& node);

/// Puts a channels-first layer between two transposes.
Replacement use_channels_last(Rewriter& graph, const Node& node);
/// Moves a transpose behind a layer that does not mind, so that it meets its inverse.
Replacement sink_transpose(Rewriter& graph, const Node& node);
/// Where rows are added to a transposed input, along the axis that was its outermost: transposes
/// those rows instead. That is how a session's key-value cache comes to grow in place.
Replacement append_before_transpose(Rewriter& graph, const Node& node);
/// Turns a convolution down an image of one column into one along a row.
Replacement convolve_along_rows(Rewriter& graph, const Node& node);
/// Moves the reshape after a one-dimensional convolution behind an elementwise layer.
Replacement keep_line_as_image(Rewriter& graph, const Node& node);
/// A pool or a resize that is left between two transposes takes each channel as an image instead.
Replacement separate_planes(Rewriter& graph, const Node& node);
/// Once they have stopped moving: a transpose that keeps the order of elements becomes a reshape,
/// and a pair around a layer that only moves blocks goes.
Replacement settle_transpose(Rewriter& graph, const Node& node);

/// Uses the results of an earlier layer that is the same and has the same inputs. It gives tensors
/// more readers, which would keep other passes from matching, so it comes last.
Replacement merge_duplicate(Rewriter& graph, const Node& node);

}  // namespace lamina
