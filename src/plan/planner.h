#pragma once

#include <span>

#include "plan/bind.h"
#include "plan/context.h"
#include "plan/plan.h"

namespace lamina {

/// Binds, simplifies, assigns, compiles and lays out. Layers that nobody accepts are no error here:
/// they give a plan that has blockers, and cannot run. `is_main` is false for a later stage or a
/// part of a loop.
Plan make_plan(const Graph& graph, std::span<const BoundInput> inputs, bool is_main,
               const PlanContext& context);

}  // namespace lamina
