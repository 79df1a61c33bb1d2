#pragma once

#include <cstddef>
#include <span>

#include "cpu/simd/instruction_set.h"
#include "lamina/backend/region.h"

namespace lamina::cpu {

/// Elementwise layers in a row that make one pass over their data. They have one shape, and nothing
/// outside them reads any result but the last.
struct ElementwiseGroup {
  using Layers = std::span<const Node* const>;

  static bool may_include(const Region& region, const Node& node);
  /// How many of the first `layers`, which a group may all include, make one. It is at least 1.
  static size_t longest(const Region& region, Layers layers);
  /// The step has no name yet.
  static Step build(const Region& region, Layers layers, InstructionSet set);
};

}  // namespace lamina::cpu
