#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "cpu/simd/instruction_set.h"
#include "lamina/layers/indexing.h"

namespace lamina::cpu {

/// The bytes at which a run starts in the updates and in the data.
struct RunPlaces {
  size_t update;
  size_t data;
};

/// Updates runs of `length` elements of the data, in order.
using CombineRuns = void (*)(void* data, const void* updates, std::span<const RunPlaces> runs,
                             size_t length);

/// For float32, float64, and integers of 8 to 64 bits, which wrap. `function` is not `Update`.
CombineRuns combine_kernel(InstructionSet set, ScatterFunction function, DataType type);

}  // namespace lamina::cpu
