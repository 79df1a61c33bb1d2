#pragma once

#include <cstddef>
#include <cstdint>

#include "cpu/simd/instruction_set.h"

namespace lamina::cpu {

/// An element of so many bytes is zero if its bits under `mask` are `zero`.
struct ZeroTest {
  size_t bytes;
  uint64_t mask;
  uint64_t zero;
};

/// Lists the places of those of `count` elements that are not zero, and returns how many there are.
using FindNonZero = size_t (*)(const ZeroTest& test, const void* elements, size_t count,
                               uint32_t* places);

FindNonZero non_zero_kernel(InstructionSet set);

}  // namespace lamina::cpu
