#pragma once

#include <cstdint>

#include "runtime/plan_runner.h"

namespace lamina {

struct LoopProgress {
  int64_t turns = 0;
  bool has_ended = false;
};

/// Takes a loop's first turns by its `LoopPlan`, and leaves what they carry in the frame's
/// arguments. It stops ahead of any turn that the plan does not cover, such as one with an index
/// out of range or a new shape, and the loop then goes on as it is written.
LoopProgress take_planned_turns(PlanRunner& runner, const Instruction& loop,
                                InstructionFrame& frame);

}  // namespace lamina
