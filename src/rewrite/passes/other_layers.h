// A layer as one of another type, or with a part of it taken out, for a backend that refuses it.
// Quantised results stay the same bits.
#pragma once

#include "rewrite/passes/rewriter.h"

namespace lamina {

/// A convolution's padding as a `Pad` ahead of it.
Replacement pad_apart(Rewriter& graph, const Node& node);
/// A float product's bias as an addition after it.
Replacement add_bias_apart(Rewriter& graph, const Node& node);
/// A product that has no bias, with one of zeros.
Replacement add_zero_bias(Rewriter& graph, const Node& node);

Replacement depthwise_as_groups(Rewriter& graph, const Node& node);
Replacement dense_as_convolution(Rewriter& graph, const Node& node);
Replacement dense_as_matrix_product(Rewriter& graph, const Node& node);
Replacement pointwise_as_dense(Rewriter& graph, const Node& node);
/// A mean or a maximum over an image's rows and columns.
Replacement reduction_as_pooling(Rewriter& graph, const Node& node);
Replacement relu_as_clamp(Rewriter& graph, const Node& node);

}  // namespace lamina
