#pragma once

#include <span>

#include "graph/dims.h"
#include "plan/context.h"
#include "rewrite/constant_folder.h"

namespace lamina {

/// What a graph is bound to, of one input.
struct BoundInput {
  TensorInfo info;
  /// Only where the value is a constant, or decides a shape.
  ConstantData value{};
  /// Only where an extent is unknown. Inputs that share a name share the extent.
  Dims dims{};
};

/// May replace a control-flow layer that would otherwise wait for a run.
using Speculation = std::function<Replacement(GraphEditor&, const Node&)>;

/// Gives the inputs their shapes and values and follows the consequences: infers shapes, folds
/// constants, expands deferred operators and inlines the branches taken. If the graph has
/// `DimNames`, it also expands what needs no numbers, and may add outputs to keep a layer whose
/// shape it has guessed. The control flow that is left waits for extents or for a run's values.
void bind(Graph& graph, std::span<const BoundInput> inputs, ConstantFolder& folder,
          const PlanContext& context, const Speculation& speculate = {});

}  // namespace lamina
