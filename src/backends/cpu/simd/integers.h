#pragma once

// Arithmetic on plain integers of any width, which wraps.

#include "cpu/simd/element_kernels.h"
#include "cpu/simd/instruction_set.h"
#include "lamina/data_type.h"
#include "lamina/layers/elementwise.h"

namespace lamina::cpu {

// Each is null for an operation that integers do not have.
MapKernel integer_kernel(InstructionSet set, DataType type, UnaryOperation operation);
PairKernel integer_kernel(InstructionSet set, DataType type, BinaryOperation operation);
PairKernel integer_prelu_kernel(InstructionSet set, DataType type);

}  // namespace lamina::cpu
