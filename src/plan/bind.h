#pragma once

#include <span>

#include "plan/context.h"
#include "rewrite/constant_folder.h"

namespace lamina {

/// What a plan is made for, of one input.
struct BoundInput {
  TensorInfo info;
  /// Only where the value decides a shape or a branch.
  ConstantData value{};
};

/// May replace a control-flow layer that would otherwise wait for a run.
using Speculation = std::function<Replacement(GraphEditor&, const Node&)>;

/// Gives the inputs their shapes and values and follows the consequences: infers shapes, folds
/// constants, expands deferred operators and inlines the branches taken. The control flow that is
/// left waits for values that only a run can give.
void bind(Graph& graph, std::span<const BoundInput> inputs, ConstantFolder& folder,
          const PlanContext& context, const Speculation& speculate = {});

}  // namespace lamina
