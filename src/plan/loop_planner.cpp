#include "plan/loop_planner.h"

#include <algorithm>

#include "graph/dim_names.h"
#include "plan/planner.h"

namespace lamina {
namespace {

constexpr size_t kMostLoopPlans = 4;

}  // namespace

std::shared_ptr<const LoopPlan> LoopPlanner::plan(Arguments arguments, const PlanContext& context) {
  std::optional<InputPattern> pattern;
  {
    const std::scoped_lock lock(mutex_);
    const Entry* akin = nullptr;
    for (const Entry& entry : entries_) {
      if (entry.pattern.admits(arguments)) return entry.plan;
      if (entry.pattern.is_akin(arguments)) akin = &entry;
    }
    pattern = akin != nullptr ? akin->pattern.widened(arguments) : InputPattern(arguments, {});
  }
  const std::shared_ptr<const LoopPlan> made = make(*pattern, context);
  const std::scoped_lock lock(mutex_);
  // Shapes that take turns then keep one plan, and a session need not start its blocks afresh.
  if (made)
    std::erase_if(entries_, [&](const Entry& old) { return old.pattern.is_akin(arguments); });
  if (entries_.size() == kMostLoopPlans) entries_.erase(entries_.begin());
  entries_.push_back({std::move(*pattern), made});
  return made;
}

void LoopPlanner::forget() {
  std::vector<Entry> entries;  // Destroyed after the lock is released.
  const std::scoped_lock lock(mutex_);
  entries.swap(entries_);
}

std::shared_ptr<const LoopPlan> LoopPlanner::make(const InputPattern& pattern,
                                                  const PlanContext& context) const {
  const PlanningScope scope(context);
  ConstantFolder folder(context);
  const auto bound = [&](Graph graph) {
    {
      DimNames names(graph, DimNames::Trust::OnlyProofs);
      bind_block(graph, role_, pattern.inputs(), folder, context);
    }
    return graph;
  };
  try {
    const Graph condition = bound(*loop_.condition);
    Graph body = bound(*loop_.body);
    // Each layer may get a twin for many turns, and be copied to all three blocks.
    const Allowance copies(Allowance::Kind::Layers,
                           saturating_add(context.limits.layers, 5 * body.nodes().size()));
    std::optional<LoopPlan> plan =
        take_apart(condition, std::move(body), static_cast<size_t>(loop_.carried));
    if (!plan) return nullptr;
    plan->derived_constants = folder.take_results();
    return std::make_shared<const LoopPlan>(std::move(*plan));
  } catch (const InvalidModel&) {
    return nullptr;  // These three are errors only if the loop takes a turn, which then says so.
  } catch (const LimitExceeded&) {
    return nullptr;
  } catch (const RunError&) {
    return nullptr;
  }
}

}  // namespace lamina
