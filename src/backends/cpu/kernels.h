#pragma once

#include "cpu/simd/instruction_set.h"
#include "lamina/backend/kernel_table.h"

namespace lamina::cpu {

// Each family of layers adds its rows to CpuAcc's table. `cpu_kernels` calls them all.

/// Convolutions and matrix products.
void add_product_kernels(KernelTable& table, InstructionSet set);

/// Every other layer: those of cpu/workloads/.
void add_other_kernels(KernelTable& table, InstructionSet set);

KernelTable cpu_kernels(InstructionSet set);

}  // namespace lamina::cpu
