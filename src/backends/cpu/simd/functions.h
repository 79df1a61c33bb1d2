#pragma once

// The rarer functions of the C library. Vectors do the ordinary arguments, and the library itself
// does any lane that holds another.

#include "cpu/simd/element_kernels.h"
#include "cpu/simd/instruction_set.h"
#include "lamina/data_type.h"
#include "lamina/layers/elementwise.h"

namespace lamina::cpu {

// For float32 and float64. Each is null for what it does not have.

/// The circular and hyperbolic functions of float32, and the commonest functions of float64.
MapKernel library_kernel(InstructionSet set, DataType type, UnaryOperation operation);
MapKernel float64_kernel(InstructionSet set, ActivationFunction function);
MapKernel float64_floor_kernel(InstructionSet set);
/// Powers, floored quotients, remainders and angles. A remainder is exact.
PairKernel library_kernel(InstructionSet set, DataType type, BinaryOperation operation);

}  // namespace lamina::cpu
