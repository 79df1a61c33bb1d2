#pragma once

#include "lamina/graph.h"

namespace lamina::cpu {

/// Whether a node's first input comes from a ReLU, through layers that keep its zeros.
bool reads_rectified(const Graph& graph, const Node& node);

}  // namespace lamina::cpu
