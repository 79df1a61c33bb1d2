#pragma once

// What can be said, before a run, of the layers that are planned only during it.

#include <vector>

#include "lamina/report.h"
#include "plan/block.h"
#include "plan/context.h"

namespace lamina {

/// A model at some input shapes, planned as far as they allow.
struct Preview {
  Preview(Block& block, std::span<const TensorInfo> inputs, const PlanContext& context);

  /// For the layers before the first stop; null if there are none.
  std::shared_ptr<const Plan> opening;
  /// All the others.
  Graph rest;
};

/// Where the layers of a preview's rest will run. Both sides of each branch and the first turn of
/// each loop are bound, simplified and assigned as a run would do it, but nothing is compiled.
std::vector<LayerReport> look_ahead(const Graph& rest, const PlanContext& context);

/// Just the unknown operators that nobody accepts, which no shape can change.
std::vector<LayerReport> unknown_operators(const Graph& graph, const PlanContext& context);

}  // namespace lamina
