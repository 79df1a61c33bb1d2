#pragma once

#include <vector>

#include "lamina/backend/region.h"
#include "plan/context.h"
#include "plan/plan.h"

namespace lamina {

/// Gives every tensor a place. Views share their source's, graph outputs are written straight to
/// the caller's buffers, and the rest share an arena by lifetime.
Schedule make_schedule(const Graph& graph, std::vector<Step> steps, const PlanContext& context);

}  // namespace lamina
