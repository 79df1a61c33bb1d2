#pragma once

#include <cstdint>
#include <functional>

#include "graph/value.h"

namespace lamina::onnx {

/// What a loop over the first axis of some sequences works on.
struct Turn {
  Values states{};
  /// Whole outside the loop; inside it, one entry of each.
  Values sequences{};
  /// The same in every turn. These may be absent.
  Values invariants{};
};

/// `step` is called once, on the tensors of the loop's body, and gives the next states and then any
/// further outputs. Gives the last states, then the further outputs stacked over the turns.
Values scan(const Turn& start, const std::function<Values(const Turn&)>& step);

}  // namespace lamina::onnx
