#pragma once

#include <memory>

#include "cpu/simd/instruction_set.h"
#include "lamina/backend/region.h"

namespace lamina::cpu {

/// The workload of a BatchMatMul or MatMulInteger layer.
std::unique_ptr<Workload> make_matmul(KernelContext& context, InstructionSet set);

}  // namespace lamina::cpu
