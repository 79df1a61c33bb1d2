// Exact rewrites of where a layer's elements lie, for a backend that refuses only that.
#pragma once

#include "rewrite/passes/rewriter.h"

namespace lamina {

/// The layer between reshapes, with neighbouring axes merged wherever it treats them alike.
Replacement merge_axes(Rewriter& graph, const Node& node);

/// The same with axes of extent 1 ahead of its own, to make four.
Replacement add_axes(Rewriter& graph, const Node& node);

/// Padding that repeats cells of the input, as slices of it that are joined. The first form has a
/// slice for each padded cell, and the second reverses longer ones.
Replacement pad_with_slices(Rewriter& graph, const Node& node);
Replacement pad_with_reversed_slices(Rewriter& graph, const Node& node);

}  // namespace lamina
