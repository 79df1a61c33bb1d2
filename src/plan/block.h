#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "plan/form.h"

namespace lamina {

/// A graph that is planned for the shapes that it is called with: a model, a branch, a loop's
/// condition or body, or the layers between two stops of a routine. Safe to use from any thread.
class Block {
 public:
  Block(std::shared_ptr<const Graph> graph, Role role)
      : role_(std::move(role)), graph_(std::move(graph)) {}

  /// `key` is only room to work in. For recent arguments, nothing is allocated once it has grown.
  std::shared_ptr<const Plan> plan(Arguments arguments, std::string& key,
                                   const PlanContext& context);
  /// What can be said of the outputs without running. They are as declared if the arguments do not
  /// fit.
  std::vector<TensorInfo> foresee_outputs(Arguments arguments, const PlanContext& context) const;
  /// Drops what it could work out again, here and in the blocks that it calls.
  void forget();

  /// Null once a fixed block has been planned.
  std::shared_ptr<const Graph> graph() const;

 private:
  std::shared_ptr<const Plan> find_or_make(Arguments arguments, std::string& key,
                                           const PlanContext& context);
  std::shared_ptr<Form> find_form(Arguments arguments) const;
  std::shared_ptr<Form> add_form(Arguments arguments, const PlanContext& context);

  Role role_;
  /// Lets only one thread plan a fixed block, and so pack its weights.
  std::mutex planning_;
  /// For the members below. Nothing slow is done under it.
  mutable std::mutex mutex_;
  std::shared_ptr<const Graph> graph_;
  /// Oldest first.
  std::vector<std::shared_ptr<Form>> forms_;
};

}  // namespace lamina
