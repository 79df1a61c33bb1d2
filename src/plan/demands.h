#pragma once

// What a model asks for, as its graphs declare it: known before any of it is spent.

#include <cstddef>

#include "core/budget.h"
#include "lamina/graph.h"

namespace lamina {

/// Checks the graph and all graphs within it against the limits on layers, nesting and the size of
/// a tensor. Returns the bytes of one session's state and of their constants at full size, except
/// those left in a file, which count when they are read.
size_t check_graphs(const Graph& graph, const Limits& limits);

/// The bytes of the graph's outputs.
size_t output_bytes(const Graph& graph);

}  // namespace lamina
