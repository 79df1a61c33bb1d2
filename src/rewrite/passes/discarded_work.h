#pragma once

#include <unordered_map>

#include "rewrite/passes/rewriter.h"
#include "rewrite/passes/selection.h"

namespace lamina {

/// Moves strides and crops ahead of the products whose results they discard. A tensor shrinks only
/// if all of its readers want the same part, so the whole graph is studied before a sweep.
class DiscardedWork {
 public:
  explicit DiscardedWork(Graph& graph);

  bool is_found() const { return is_found_; }
  /// For a sweep that has no other rewrite.
  Replacement rewrite(Rewriter& graph, const Node& node);

 private:
  /// A tensor of which only a part need be computed.
  struct Partial {
    Selection selection;
    const Node* node;  // Only until the sweep starts.
    PartialLayer layer;
    bool saves_products = false;
    TensorId built = kAbsent;
  };

  TensorId select(Rewriter& graph, TensorId tensor, const Selection& selection);

  std::unordered_map<TensorId, Partial> partials_;
  bool is_found_ = false;
};

}  // namespace lamina
