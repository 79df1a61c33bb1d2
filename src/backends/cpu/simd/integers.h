#pragma once

// Plain loops for the indices and masks that models work out beside their real data.

#include "cpu/simd/binary.h"
#include "lamina/data_type.h"

namespace lamina::cpu {

/// `type` is int32 or int64. Null if there is no kernel for the operation.
BroadcastKernel integer_kernel(DataType type, BinaryOperation operation);
BroadcastKernel integer_kernel(DataType type, ComparisonOperation operation);
BroadcastKernel logical_kernel(LogicalOperation operation);

}  // namespace lamina::cpu
