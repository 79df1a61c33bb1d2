#pragma once

#include <optional>
#include <span>
#include <vector>

#include "lamina/graph.h"

namespace lamina {

/// Adds a layer that does for many turns of a loop what `node` does for one. For each of its
/// inputs, `stacks` has that of many turns, along a new first axis, or `kAbsent` if it never
/// changes. Gives the stacked outputs, or nothing if there is no such layer, or it would gain
/// nothing.
std::optional<std::vector<TensorId>> add_for_many_turns(Graph& graph, const Node& node,
                                                        std::span<const TensorId> stacks);

}  // namespace lamina
