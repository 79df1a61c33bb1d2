#pragma once

#include <span>
#include <string>

#include "plan/bind.h"
#include "plan/context.h"
#include "plan/plan.h"
#include "plan/role.h"

namespace lamina {

/// The budgets that planning spends from.
class PlanningScope {
 public:
  explicit PlanningScope(const PlanContext& context)
      : memory_(&context.memory),
        work_(Allowance::Kind::FoldingWork, context.limits.folding_work) {}

 private:
  MemoryScope memory_;
  Allowance work_;
};

/// Binds a copy of a block's graph to its arguments, and to the constants that its role gives it.
void bind_block(Graph& graph, const Role& role, std::span<const BoundInput> inputs,
                ConstantFolder& folder, const PlanContext& context);

// Layers that nobody accepts are no error below: they give a plan that has blockers, and cannot
// run. `reason` becomes `Description::simplified_alone`.

/// Binds and simplifies a block's graph for these shapes alone, and then plans it.
Plan plan_alone(const Graph& source, const Role& role, std::span<const BoundInput> inputs,
                const std::string& reason, const PlanContext& context);

/// Cuts a bound graph that has to stop for its own values.
Plan plan_routine(const Graph& graph, const Role& role, ConstantFolder& folder,
                  const PlanContext& context);

/// With `ByTape`, the description keeps the graph's tensors and constants as they are.
enum class Reuse : uint8_t { None, ByTape };

/// Assigns, compiles and schedules a graph that is bound and simplified.
Plan plan_graph(Graph graph, const Role& role, const std::string& reason, ConstantFolder& folder,
                Reuse reuse, const PlanContext& context);

std::vector<TensorInfo> outputs_of(const Graph& graph);
/// Of the constants that the layers read, before they are packed.
size_t count_weight_bytes(const Graph& graph);

}  // namespace lamina
