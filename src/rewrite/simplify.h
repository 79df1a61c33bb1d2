#pragma once

#include "rewrite/constant_folder.h"

namespace lamina {

/// How many layers one sweep of rewrites may add.
size_t rewriting_room(const Graph& graph, const Limits& limits);

enum class Rewrites : uint8_t { FoldingOnly, All };

/// Rewrites a graph into the one form that backends tune for, whichever format it came from.
/// Results stay within the bounds of docs/numerics.md. Every rank must be known, and every extent
/// too unless the graph has `DimNames`. Returns a layer that a pass left alone for want of a
/// number, if any.
std::optional<std::string> simplify(Graph& graph, Rewrites rewrites, ConstantFolder& folder,
                                    const Limits& limits);

}  // namespace lamina
