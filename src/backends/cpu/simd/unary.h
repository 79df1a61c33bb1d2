#pragma once

#include <cstddef>

#include "cpu/simd/instruction_set.h"
#include "lamina/layers/elementwise.h"

namespace lamina::cpu {

/// Applies a function to `count` floats, which may be in place. `a` and `b` are an Activation's.
using UnaryKernel = void (*)(const float* from, float* to, size_t count, float a, float b);

UnaryKernel unary_kernel(InstructionSet set, ActivationFunction function);
/// Null if there is no kernel for the operation.
UnaryKernel unary_kernel(InstructionSet set, UnaryOperation operation);
UnaryKernel floor_kernel(InstructionSet set);

}  // namespace lamina::cpu
