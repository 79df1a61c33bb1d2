#pragma once

#include "rewrite/passes/rewriter.h"

namespace lamina {

/// The node in simpler layers.
Replacement decompose(Rewriter& graph, const Node& node);

}  // namespace lamina
