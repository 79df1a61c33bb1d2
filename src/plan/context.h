#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include <mutex>
#include "core/budget.h"
#include "lamina/backend/backend.h"
#include "lamina/options.h"
#include "plan/plan_cache.h"
#include "rewrite/constant_folder.h"

namespace lamina {

/// A backend in the user's list.
struct ListedBackend {
  std::string id;
  /// Null if it is not available here.
  std::shared_ptr<const Backend> backend;
  std::string unavailable_because{};
  /// Only if it lacks `AsyncExecution`: held while one of its workloads runs.
  std::shared_ptr<std::mutex> turn{};

  Support check(const Operation& operation) const;
};

/// What all plans of one model are made with.
struct PlanContext : FoldingContext {
  std::vector<ListedBackend> backends;
  size_t threads = 1;
  bool simplify = true;
  bool adapt = true;
  std::vector<Pin> pins;
  std::string require;
  size_t max_partitions = 0;
  /// The model's constants, and all that its plans derive from them.
  MemoryBudget memory;
  mutable PlanCache plans;
  /// Whether plans keep the weights as they were before packing, for a comparison.
  bool keeps_constants = false;

  /// Null if no pin applies to the node.
  const Pin* pin_for(const Node& node) const;
  const Pin* pin_for(std::string_view name, std::span<const std::string> absorbed,
                     std::string_view type) const;
  /// The part of `backends` that is asked about the node: all, unless it is pinned.
  std::span<const ListedBackend> candidates(const Node& node) const;
};

}  // namespace lamina
