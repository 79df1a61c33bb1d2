#pragma once

#include "rewrite/passes/rewriter.h"

namespace lamina {

/// Whether the layer has a field `layout`.
bool has_layout(const Layer& layer);

/// Such a layer between two transposes, if it has channels first.
Replacement with_channels_last(Rewriter& graph, const Node& node);
/// The other way round. It also takes a layer on images that has no layout of its own.
Replacement with_channels_first(Rewriter& graph, const Node& node);

}  // namespace lamina
