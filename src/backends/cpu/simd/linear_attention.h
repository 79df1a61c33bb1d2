#pragma once

#include <cstddef>

#include "cpu/simd/instruction_set.h"

namespace lamina::cpu {

/// One token of one head of a `LinearAttention`, for some adjacent columns of its matrix. Steps
/// count the elements from one row to the next.
struct LinearToken {
  const float* queries;
  size_t query_count;
  const float* key;
  const float* value;
  /// A step of 0 gives all rows one decay.
  const float* decays;
  size_t decay_step;
  /// May be null.
  const float* rate;
  float scale;
  size_t depth;
  size_t columns;
  /// The matrix before and after, which may be the same.
  const float* from;
  size_t from_step;
  float* to;
  size_t to_step;
  float* results;
  size_t result_step;
};

using LinearAttentionKernel = void (*)(const LinearToken& token);

LinearAttentionKernel linear_attention_kernel(InstructionSet set);

}  // namespace lamina::cpu
