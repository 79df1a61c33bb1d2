#pragma once

#include "graph/value.h"

namespace lamina::onnx {

/// What the random operators of one graph draw from: two int64 scalars, each added to the graph
/// when it is first asked for. The tick differs between any two times that the graph is run.
class RandomInputs {
 public:
  /// The main graph keeps the two as state.
  explicit RandomInputs(Graph& main) : graph_(main) {}
  /// A subgraph takes them as its last arguments. A loop's body also has a turn.
  RandomInputs(Graph& subgraph, Value turn) : graph_(subgraph), turn_(turn), is_main_(false) {}

  Value tick();
  /// The session's. Only a node without a seed of its own needs it.
  Value seed();

  bool has_tick() const { return tick_.is_present(); }
  bool has_seed() const { return has_seed_; }

 private:
  Graph& graph_;
  Value turn_;
  bool is_main_ = true;
  bool has_seed_ = false;
  Value tick_;
  Value seed_;
};

/// The tick of each of `turns`, in a loop that started at `tick`.
Value tick_of_turn(Value tick, Value turns);

}  // namespace lamina::onnx
