#pragma once

#include <optional>
#include <vector>

#include "graph/dims.h"
#include "plan/routine.h"

namespace lamina {

/// What a block's caller tells it.
struct Role {
  Standing standing{};
  /// Whether the routine that it was cut from has counted its layers.
  bool is_counted = false;
  /// For a branch or a loop, by input of its graph: those that are constants, which are then not
  /// among its arguments. The lists below go by arguments.
  std::vector<ConstantData> constants{};
  /// Those whose values it is planned for.
  std::vector<size_t> deciding_inputs{};
  /// What is known of their shapes beforehand.
  std::vector<std::optional<Dims>> expected{};
};

}  // namespace lamina
