#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "lamina/layers/control_flow.h"
#include "plan/input_pattern.h"
#include "plan/loop_plan.h"

namespace lamina {

/// Takes a loop apart for the shapes that it starts with. As with a block's forms, the extents that
/// differ between two calls get names. Safe to use from any thread.
class LoopPlanner {
 public:
  LoopPlanner(While loop, Role role) : loop_(std::move(loop)), role_(std::move(role)) {}

  /// Null if the loop has to run as it is written. For recent shapes, it allocates nothing.
  std::shared_ptr<const LoopPlan> plan(Arguments arguments, const PlanContext& context);
  void forget();

 private:
  struct Entry {
    InputPattern pattern;
    std::shared_ptr<const LoopPlan> plan;
  };

  std::shared_ptr<const LoopPlan> make(const InputPattern& pattern,
                                       const PlanContext& context) const;

  While loop_;
  Role role_;
  std::mutex mutex_;
  /// Oldest first.
  std::vector<Entry> entries_;
};

}  // namespace lamina
