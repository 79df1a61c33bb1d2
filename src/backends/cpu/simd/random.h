#pragma once

#include <cstddef>
#include <cstdint>

#include "cpu/simd/instruction_set.h"
#include "numerics/random.h"

namespace lamina::cpu {

/// Each kernel works in place on `count` words, rounded up to a multiple of this.
inline constexpr size_t kRandomWordStep = 32;

struct RandomKernels {
  void (*philox)(RandomCounter first, uint32_t* words, size_t count);
  void (*threefry)(RandomCounter first, uint32_t* words, size_t count);
  /// These two leave the bits of floats.
  void (*to_uniform)(uint32_t* words, size_t count);
  void (*to_normal)(uint32_t* words, size_t count);
};

const RandomKernels& random_kernels(InstructionSet set);

}  // namespace lamina::cpu
