#pragma once

#include "rewrite/passes/rewriter.h"

namespace lamina {

/// Whether `decompose` may know the layer; cheaper than trying.
bool is_composite(const Layer& layer);

/// The node in simpler layers.
Replacement decompose(Rewriter& graph, const Node& node);

}  // namespace lamina
