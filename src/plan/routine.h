#pragma once

// A graph that has to stop for its own values, cut into blocks that do not.

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "lamina/graph.h"
#include "plan/context.h"

namespace lamina {

class Block;
class LoopPlanner;

/// Inputs and outputs are indices into a run's values.
struct Instruction {
  enum class Kind : uint8_t {
    /// Of one block.
    Call,
    /// The condition comes first. The blocks are the two branches, the false one first.
    If,
    /// The blocks are the condition and the body.
    While,
    Switch,
    Merge,
    Slice,
    Sequence,
    /// An operator whose outputs have no known shapes. A routine that has one cannot run.
    Unknown,
  };
  static constexpr uint32_t kNone = UINT32_MAX;

  Kind kind;
  std::string name{};
  /// The name of its layer or operator.
  std::string type{};
  /// Constant arguments of a branch or a loop are part of its blocks instead.
  std::vector<uint32_t> inputs{};
  std::vector<uint32_t> outputs{};
  /// For each output: which of the routine's own it can be written straight to, or `kNone`.
  std::vector<uint32_t> results{};
  std::vector<std::shared_ptr<Block>> blocks{};
  /// Of a loop. It has no planner if the model is not to be simplified.
  size_t carried = 0;
  std::shared_ptr<LoopPlanner> planner{};
  /// Of a slice, or an operation on a sequence.
  std::optional<Layer> layer{};
};

/// Its first values are its inputs.
struct Routine {
  struct Output {
    std::string name;
    uint32_t value;
    /// Whether an instruction has it among its `results`.
    bool is_written = false;
  };

  std::vector<Instruction> instructions;
  size_t value_count = 0;
  std::vector<std::pair<uint32_t, Tensor>> constants;
  std::vector<Output> outputs;

  /// Whether the first instruction calls a block that can be planned from the inputs' shapes.
  bool has_opening = false;
  /// All but that block, for looking ahead, and the values that it takes.
  Graph rest;
  std::vector<uint32_t> rest_inputs;
};

/// Whether a bound graph waits for values of a run, other than those of `deciding_inputs`.
bool needs_cutting(const Graph& graph, std::span<const size_t> deciding_inputs,
                   const PlanContext& context);

/// What is known of the graph that is being cut, and so of a block that is all of it.
struct Standing {
  /// Whether it is all of the model.
  bool is_whole_model = false;
  /// Whether it only ever gets one set of shapes, so that it can let its weights go once planned.
  bool is_fixed = false;
};

Routine cut(const Graph& graph, Standing standing, const PlanContext& context);

}  // namespace lamina
