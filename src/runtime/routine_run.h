#pragma once

#include "runtime/plan_runner.h"

namespace lamina {

/// Runs the routine of the frame's plan.
void run_routine(PlanRunner& runner, Frame& frame, Arguments arguments, OutputSink& sink);

}  // namespace lamina
