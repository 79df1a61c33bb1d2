// The two searches of non-maximum suppression.
#pragma once

#include <cstddef>
#include <cstdint>

#include "cpu/simd/instruction_set.h"

namespace lamina::cpu {

/// A box in floats. An area that could overflow is NaN.
template <class T>
struct BoxParts {
  T top;
  T left;
  T bottom;
  T right;
  T area;
};

/// Each array of `kept` is followed by room for this many more.
inline constexpr size_t kBoxSlack = 16;

struct SuppressionKernels {
  /// Lists the indices of the scores above the threshold, and returns how many there are.
  size_t (*find_above)(const float* scores, size_t count, float threshold, uint64_t* indices);
  /// One past the last of the kept boxes from `begin` to `end` that may meet `box` with an overlap
  /// of `threshold` or more; `begin` if none does.
  size_t (*find_overlap)(const BoxParts<float*>& kept, size_t begin, size_t end,
                         const BoxParts<float>& box, float threshold);
};

const SuppressionKernels& suppression_kernels(InstructionSet set);

}  // namespace lamina::cpu
