#pragma once

#include <memory>
#include <span>

#include "plan/block.h"
#include "plan/context.h"

namespace lamina {

/// A model at some input shapes, planned as far as they allow.
struct Preview {
  Preview(Block& block, std::span<const TensorInfo> inputs, const PlanContext& context);

  /// For the layers before the first stop; null if there are none.
  std::shared_ptr<const Plan> opening;
  /// All the others.
  Graph rest;
};

}  // namespace lamina
