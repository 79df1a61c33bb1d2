#pragma once

#include <cstdint>

#include "runtime/plan_runner.h"

namespace lamina {

/// Throws RunError if the item is unlike that of the first turn.
void append_item(Stacked& stacked, const Argument& item, int64_t turn, const PlanRunner& runner);

}  // namespace lamina
