#pragma once

// A loop, taken apart so that each turn does only what depends on the turn before.

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "plan/loop_indices.h"
#include "plan/role.h"

namespace lamina {

/// Tensors are indices into a run's values, of which the first are the loop's arguments.
struct LoopPlan {
  /// The block is null if there is nothing to do.
  struct Stage {
    std::shared_ptr<Block> block{};
    std::vector<uint32_t> inputs{};
    std::vector<uint32_t> outputs{};
  };
  /// The loop goes on while one is less than the other.
  struct Limit {
    Affine lesser;
    Affine greater;
    /// Whether `greater` is an argument as it stands, and so may have any size.
    bool is_plain;
  };
  /// A row that each turn reads where it lies, or replaces in place.
  struct Row {
    uint32_t whole;
    uint32_t part;
    Affine index;
    size_t unit_axes;
  };
  /// The parts of many turns, along a first axis. It runs backwards if the direction is -1.
  struct Stack {
    uint32_t whole;
    uint32_t part;
    int64_t direction;
  };

  /// What a turn adds to `value`.
  int64_t change(const Affine& value) const { return value.sign * increments[value.argument]; }

  size_t value_count = 0;
  /// By argument: what each turn adds to a counter, and otherwise 0.
  std::vector<int64_t> increments;

  // The condition is that all of these hold.
  std::vector<Limit> limits;
  std::vector<uint32_t> flags;
  /// Whether it has further terms, so that its own block has to be called.
  bool asks_condition = false;

  std::vector<Row> reads;
  std::vector<Row> writes;
  /// Once, what is the same in every turn.
  Stage setup;
  /// For many turns at once, what follows from the rows that they read.
  Stage batch;
  std::vector<Stack> batch_inputs;
  std::vector<Stack> batch_outputs;
  /// The rest. It gives the next `states`, then the parts of the `writes`, then what is stacked.
  Stage step;
  std::vector<uint32_t> states;

  /// So that the blocks find the same constants each time that they are planned.
  std::vector<std::shared_ptr<const void>> derived_constants;
};

/// Both graphs are bound. Nothing if the loop is better left as it is.
std::optional<LoopPlan> take_apart(const Graph& condition, Graph body, size_t carried);

}  // namespace lamina
