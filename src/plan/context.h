#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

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

  Support check(const Operation& operation) const;
};

/// What all plans of one model are made with.
struct PlanContext : FoldingContext {
  std::vector<ListedBackend> backends;
  /// Those, and then any that are there only for conversions which none of those takes.
  std::vector<ListedBackend> with_converters;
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
  /// Those that are asked about the node, in order.
  std::span<const ListedBackend> candidates(const Node& node) const;
  /// Its place in `with_converters`.
  uint32_t position_of(const Backend& backend) const;
  /// Empty unless the node is a custom operator that lacks one, and a candidate has one.
  StandIn::Inference inference_for(const Node& node) const;
};

}  // namespace lamina
