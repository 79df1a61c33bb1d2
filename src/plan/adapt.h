#pragma once

#include <span>
#include <string>
#include <unordered_map>

#include "plan/context.h"
#include "rewrite/constant_folder.h"

namespace lamina {

struct Placement;

/// By layer name: what was done to it, and for which backend.
using AdaptationNotes = std::unordered_map<std::string, std::string>;

/// Offers each refused layer to the refusing backend again, in its equal forms, before the next is
/// asked. Conversions are left only where a backend's layers meet another's. `placements` are for
/// the graph as it is. Nothing has changed if there are no notes; if there are, any `unadapted`
/// gets a copy of the graph from before.
AdaptationNotes adapt(Graph& graph, std::span<const Placement> placements, ConstantFolder& folder,
                      const PlanContext& context, Graph* unadapted);

}  // namespace lamina
