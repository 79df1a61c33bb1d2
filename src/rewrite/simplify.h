#pragma once

#include "rewrite/constant_folder.h"

namespace lamina {

/// How many layers one sweep of rewrites may add.
size_t rewriting_room(const Graph& graph, const Limits& limits);

enum class Rewrites : uint8_t { FoldingOnly, All };

/// Rewrites a graph of static shapes into the one form that backends tune for, whichever format it
/// came from. Results stay within the bounds of docs/numerics.md.
void simplify(Graph& graph, Rewrites rewrites, ConstantFolder& folder, const Limits& limits);

}  // namespace lamina
