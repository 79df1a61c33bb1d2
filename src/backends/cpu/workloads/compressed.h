#pragma once

#include <span>

#include "cpu/simd/instruction_set.h"
#include "lamina/backend/thread_pool.h"
#include "numerics/dynamic_range.h"

namespace lamina::cpu {

/// How `DynamicQuantize` would quantise the values.
DynamicRange find_range(InstructionSet set, std::span<const float> values, ThreadPool& threads);

}  // namespace lamina::cpu
