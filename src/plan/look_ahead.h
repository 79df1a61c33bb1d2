#pragma once

// What can be said, before a run, of the layers that are planned only during it.

#include <vector>

#include "lamina/report.h"
#include "plan/context.h"
#include "plan/plan.h"

namespace lamina {

/// Where the layers after a plan's stage will run. Both sides of each branch and the first turn of
/// each loop are bound, simplified and assigned as a run would do it, but nothing is compiled.
std::vector<LayerReport> look_ahead(const Plan& plan, const PlanContext& context);

/// Of those layers, just the unknown operators that nobody accepts, which no shape can change.
std::vector<LayerReport> later_unknown_operators(const Plan& plan, const PlanContext& context);

}  // namespace lamina
