#pragma once

#include <span>
#include <vector>

#include "lamina/compare.h"
#include "plan/context.h"
#include "plan/plan.h"

namespace lamina {

/// Compares each workload of a plan that has kept its constants. Each layer's reference is the
/// first of `reference`'s backends that accepts it.
std::vector<WorkloadComparison> compare_steps(const Description& plan, std::span<const Work> works,
                                              std::span<const Tensor> inputs,
                                              const PlanContext& reference,
                                              const CompareOptions& how);

}  // namespace lamina
