#pragma once

#include "runtime/plan_runner.h"

namespace lamina {

/// Throws InvalidModel unless the condition is one bool.
bool is_true(const Argument& condition);

/// Runs a `While` on the frame's arguments, and leaves its results in the frame's outputs.
void run_loop(PlanRunner& runner, const Instruction& loop, InstructionFrame& frame);

}  // namespace lamina
