#pragma once

// What can be said, before a run, of the layers that are planned only during it.

#include <vector>

#include "lamina/report.h"
#include "plan/context.h"

namespace lamina {

/// Where the layers of a preview's rest will run. Both sides of each branch and the first turn of
/// each loop are bound, simplified and assigned as a run would do it, but nothing is compiled.
std::vector<LayerReport> look_ahead(const Graph& rest, const PlanContext& context);

}  // namespace lamina
