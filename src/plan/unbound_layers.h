#pragma once

// What can be said of layers whose shapes are not known.

#include <string_view>
#include <vector>

#include "lamina/report.h"
#include "plan/context.h"

namespace lamina {

/// Makes a layer's report say that it is planned during the run.
void leave_to_runtime(LayerReport& layer, std::string_view type);

/// The layers of a graph and of those that it calls, as they were written.
std::vector<LayerReport> unbound_layers(const Graph& graph, const PlanContext& context);

/// Just the unknown operators that nobody accepts, which no shape can change.
std::vector<LayerReport> unknown_operators(const Graph& graph, const PlanContext& context);

}  // namespace lamina
