#pragma once

// Kernels that give or take bool. Any byte but zero is true, and true is written as one.

#include "cpu/simd/element_kernels.h"
#include "cpu/simd/instruction_set.h"
#include "lamina/data_type.h"
#include "lamina/layers/elementwise.h"

namespace lamina::cpu {

using SelectKernel = void (*)(const void* condition, const void* if_true, const void* if_false,
                              void* to, size_t count);

/// For float32, float64 and the integers.
PairKernel comparison_kernel(InstructionSet set, DataType type, ComparisonOperation operation);
PairKernel logical_kernel(InstructionSet set, LogicalOperation operation);
MapKernel logical_not_kernel(InstructionSet set);
SelectKernel select_kernel(InstructionSet set, size_t element_bytes);

}  // namespace lamina::cpu
