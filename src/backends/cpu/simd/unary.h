#pragma once

#include <cstddef>

#include "cpu/simd/instruction_set.h"
#include "lamina/layers/elementwise.h"

namespace lamina::cpu {

/// Applies a function to `count` floats, which may be in place. `a` and `b` are an Activation's.
using UnaryRow = void (*)(const float* from, float* to, size_t count, float a, float b);

UnaryRow unary_row(InstructionSet set, ActivationFunction function);
/// Null if there is no kernel for the operation.
UnaryRow unary_row(InstructionSet set, UnaryOperation operation);
UnaryRow floor_row(InstructionSet set);

}  // namespace lamina::cpu
