#pragma once

#include <cstddef>

#include "cpu/simd/instruction_set.h"

namespace lamina::cpu {

/// So many bytes after its result may be overwritten too.
inline constexpr size_t kSpreadOverrun = 64;

/// Repeats each of `count` adjacent elements `times` times.
using SpreadKernel = void (*)(const void* from, size_t count, size_t times, void* to);

SpreadKernel spread_kernel(InstructionSet set, size_t element_bytes);

}  // namespace lamina::cpu
