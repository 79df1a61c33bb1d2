#pragma once

#include <functional>
#include <optional>

#include "diagnosis/stepper.h"
#include "plan/plan.h"

namespace lamina {

/// What a workload's layers are held to.
struct Standard {
  /// A layer's right results, given the values of its inputs.
  std::function<std::vector<Tensor>(size_t node, const Values&)> reference;
  /// Whether one result of a layer is near enough to the right one.
  std::function<bool(size_t node, const Tensor& found, const Tensor& right)> allows;
};

/// Compiles the step's first layer, then its first two, and so on, and returns the first that makes
/// a result wrong. Each layer is judged on the inputs that the backend itself gave it, so errors
/// that are allowed do not build up. `step.nodes` are in order, and `whole` is what all of them
/// gave for `inputs`.
std::optional<size_t> first_wrong_layer(Stepper& stepper, const Graph& graph,
                                        const StepRecord& step, const Values& inputs,
                                        std::span<const Tensor> whole, const Standard& standard);

}  // namespace lamina
