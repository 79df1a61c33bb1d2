#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "cpu/simd/instruction_set.h"
#include "lamina/layers/reduction.h"

namespace lamina::cpu {

/// Lines along one axis, whose indices fit int32. If `step` is 1
/// they are rows, one after another; otherwise they are adjacent columns.
struct SearchedLines {
  const void* data;
  DataType type;
  size_t count;
  size_t length;
  size_t step;
};

/// Writes an index for each line.
using FindExtremes = void (*)(const SearchedLines& lines, const ArgMinMax& layer, int32_t* indices);

FindExtremes extreme_finder(InstructionSet set);

/// Counts the ascending `boundaries` that each value reaches.
using FindBuckets = void (*)(std::span<const float> values, std::span<const float> boundaries,
                             int32_t* buckets);

FindBuckets bucket_finder(InstructionSet set);

}  // namespace lamina::cpu
