#pragma once

#include <cstddef>
#include <optional>
#include <span>

#include "cpu/workloads/pass.h"
#include "lamina/backend/region.h"

namespace lamina::cpu {

/// A few float32 layers in a row that one stage of a pass does, to the same bits.
struct JointStage {
  size_t layers;
  std::array<TensorId, Pass::kMostOperands> operands;
  Pass::Kernel kernel;

  /// For the first of `layers` and some that follow it.
  static std::optional<JointStage> at_start_of(const Region& region,
                                               std::span<const Node* const> layers,
                                               InstructionSet set);
};

}  // namespace lamina::cpu
