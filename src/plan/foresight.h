#pragma once

#include <map>
#include <unordered_set>

#include "graph/dim_names.h"
#include "graph/editor.h"
#include "plan/context.h"

namespace lamina {

/// The part of binding that works with names in place of numbers.
class Foresight {
 public:
  Foresight(GraphEditor& editor, DimNames& names, ConstantFolder& folder, const Limits& limits)
      : editor_(editor), graph_(editor.graph()), names_(names), folder_(folder), limits_(limits) {}

  /// For each node that cannot be folded or expanded yet.
  Replacement visit(const Node& node);

 private:
  Replacement expand_early(const Node& node);
  std::vector<Declared> guess_outputs(const Node& node);
  std::vector<TensorId> declare(const Node& node, const std::vector<Declared>& outputs);
  Replacement follow_elements(const Node& node);
  std::optional<Dims> moved_elements(const Node& node);
  std::optional<Dims> cast_elements(const Node& node);
  Replacement compare_elements(const Node& node);
  Replacement share_list(const Node& node);

  GraphEditor& editor_;
  Graph& graph_;
  DimNames& names_;
  ConstantFolder& folder_;
  const Limits& limits_;
  /// After a branch or a loop, whose outputs may not be what their graphs declare.
  std::unordered_set<TensorId> unsure_;
  /// The first outputs of deferred layers that have told all they can.
  std::unordered_set<TensorId> declared_;
  /// By type, shape and elements.
  std::map<std::vector<int64_t>, TensorId> lists_;
};

}  // namespace lamina
