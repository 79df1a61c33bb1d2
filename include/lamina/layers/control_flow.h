#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "lamina/graph.h"
#include "lamina/layer.h"

namespace lamina {

// The runtime carries these out; backends see only the layers inside them. A condition is one bool.
// A subgraph's inputs may have unknown shapes, which are bound when it is first taken.

/// Takes a condition, then the arguments of whichever branch it picks.
struct If {
  std::shared_ptr<const Graph> then_branch{};
  std::shared_ptr<const Graph> else_branch{};
  LAMINA_LAYER(If)
};

/// Both graphs take all of the layer's inputs, of which the first `carried` change from turn to
/// turn, in shape too. The body gives their next values and then any number of further outputs.
/// The layer gives the last carried values, then each further output stacked over the turns.
struct While {
  std::shared_ptr<const Graph> condition{};
  std::shared_ptr<const Graph> body{};
  int32_t carried = 0;
  LAMINA_LAYER(While, carried)
};

/// Data and a condition. The data come out of output 0 if it is false, and of output 1 if it is
/// true. Layers that depend on the other output do not run.
struct Switch {
  LAMINA_LAYER(Switch)
};

/// Passes on the first of its inputs that was computed.
struct Merge {
  LAMINA_LAYER(Merge)
};

/// An operator that turns into layers once its inputs' shapes, and some of their values, are known:
/// a reshape whose target is computed, say. Backends thus only ever see fixed parameters.
///
/// If all that is known when it is added, it expands at once. Otherwise it expands at planning; and
/// if a value depends on a run's data, the layers that follow are planned for each such value.
struct Deferred {
  /// Adds the layers and returns their outputs. Each present input has a static shape, and those in
  /// `value_inputs` are constants. It may be called many times, from any thread. Weights keep their
  /// packed form from plan to plan if they come from `inputs` through layers, or from a captured
  /// `ConstantData`.
  using Expansion = std::function<std::vector<TensorId>(Graph&, std::span<const TensorId> inputs)>;

  std::string name{};
  /// The slots whose values the expansion reads.
  std::vector<int64_t> value_inputs{};
  /// What is known of the outputs beforehand. The type of an unranked one is only a hint.
  std::vector<TensorInfo> outputs{};
  Expansion expand{};
  /// Whether `expand` may also be tried as soon as the inputs' ranks are known. It must then give
  /// layers that are right for any extents and values, or else throw InvalidModel to wait.
  bool expands_early = false;
  LAMINA_LAYER(Deferred, name, value_inputs)
};

}  // namespace lamina
