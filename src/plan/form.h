#pragma once

#include <list>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "plan/input_pattern.h"
#include "plan/plan.h"
#include "plan/replanner.h"
#include "plan/role.h"
#include "plan/tape.h"

namespace lamina {

/// A block, bound and simplified once for all the shapes that a pattern admits. Safe to use from
/// any thread.
class Form {
 public:
  Form(std::shared_ptr<const Graph> source, const Role& role, InputPattern pattern,
       const PlanContext& context);

  /// Unique in the process.
  uint64_t id() const { return id_; }
  const InputPattern& pattern() const { return pattern_; }
  /// Null unless one plan serves all of its shapes: a routine, or the plan for its only shape.
  const std::shared_ptr<const Plan>& only_plan() const { return only_plan_; }
  std::span<const size_t> deciding_inputs() const { return role_.deciding_inputs; }

  /// Takes the cheapest way that works: from an earlier plan, from the simplified graph, or from
  /// the block's own.
  std::shared_ptr<const Plan> plan(Arguments arguments, const PlanContext& context);

 private:
  using Replanners = std::list<Replanner>;

  std::shared_ptr<const Plan> finished(Plan plan) const;
  bool try_names(DimNames::Trust trust, const PlanContext& context);
  std::optional<Plan> replan(std::span<const BoundInput> inputs, const PlanContext& context);
  Plan plan_simplified(std::span<const BoundInput> inputs, const PlanContext& context);
  Replanners borrow(std::span<const BoundInput> inputs);
  void give_back(Replanners& replanners);

  uint64_t id_;
  std::shared_ptr<const Graph> source_;
  Role role_;
  InputPattern pattern_;
  std::shared_ptr<const Plan> only_plan_;
  std::optional<Simplified> simplified_;
  /// Why there is no simplified graph.
  std::string obstacle_;

  std::mutex mutex_;
  /// Those that no thread is using, the most recently used first.
  Replanners idle_;
};

}  // namespace lamina
