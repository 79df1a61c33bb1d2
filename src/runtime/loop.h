#pragma once

#include <array>
#include <vector>

#include "runtime/plan_runner.h"

namespace lamina {

/// What a session keeps between runs of one `While`.
struct LoopFrame {
  /// One of the body's further outputs, over the turns so far.
  struct Stacked {
    TensorInfo item;
    std::vector<std::byte> bytes;
    MemoryBudget::Charge charge;
  };

  Frame condition;
  Frame body;
  HeldOutputs verdict;
  /// The body reads one turn's outputs while it writes the next's.
  std::array<HeldOutputs, 2> turns;
  std::vector<Tensor> arguments;
  std::vector<Stacked> stacked;
};

/// Runs the loop on its arguments among `values`, and appends its outputs to them.
void run_loop(PlanRunner& runner, const Loop& loop, LoopFrame& frame, std::vector<Tensor>& values);

}  // namespace lamina
