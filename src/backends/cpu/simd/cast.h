#pragma once

#include "cpu/simd/element_kernels.h"
#include "cpu/simd/instruction_set.h"
#include "lamina/data_type.h"

namespace lamina::cpu {

/// Converts as the layer `Cast` does. A 16-bit float has kernels only to float32, and from float32
/// and float64; for other such pairs this is null.
MapKernel cast_kernel(InstructionSet set, DataType from, DataType to);

}  // namespace lamina::cpu
