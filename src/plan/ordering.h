#pragma once

#include "lamina/graph.h"

namespace lamina {

/// Some tools sort a model so that its branches advance side by side, and all hold their tensors at
/// once. This finishes one branch after another instead, if that saves much memory.
void order_for_memory(Graph& graph);

}  // namespace lamina
