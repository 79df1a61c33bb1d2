#pragma once

#include <memory>
#include <vector>

#include "graph/editor.h"
#include "plan/context.h"

namespace lamina {

/// Replaces layers whose results are known at planning with constants. A result keeps its identity
/// from plan to plan, so weights that are derived from the file's are still packed only once; and a
/// large one is not computed until a backend asks for it.
class ConstantFolder {
 public:
  explicit ConstantFolder(const PlanContext& context) : context_(context) {}

  Replacement fold(Graph& graph, const Node& node);

  /// What a plan must hold for later plans to find the same constants.
  std::vector<std::shared_ptr<const void>> take_results() { return std::move(results_); }

 private:
  using Constants = std::vector<ConstantData>;

  Constants compute(const Operation& operation, const Constants& inputs);
  Constants compute_or_recall(const Operation& operation, const Constants& inputs);

  const PlanContext& context_;
  std::vector<std::shared_ptr<const void>> results_;
  /// What computing each result once takes: too much is refused before any is asked for.
  size_t promised_work_ = 0;
};

}  // namespace lamina
