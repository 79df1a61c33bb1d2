#pragma once

#include <optional>
#include <vector>

#include "plan/planner.h"

namespace lamina {

/// Gives each layer of the plan's graph a backend, and has the backends compile their regions. What
/// one hands back, or fails to compile, goes to the next. Nothing if some layer has no backend.
std::optional<std::vector<Work>> assign_and_build(Description& plan, bool is_whole_model,
                                                  ConstantFolder& folder, Reuse reuse,
                                                  const PlanContext& context);

}  // namespace lamina
