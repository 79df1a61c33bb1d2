#pragma once

#include <memory>

#include "cpu/simd/instruction_set.h"
#include "lamina/backend/region.h"

namespace lamina::cpu {

/// Pools down a window's rows and then along them, so a window costs its height plus its width,
/// and vectors are full however few channels there are. It takes Pooling2d and Pooling3d.
std::unique_ptr<Workload> make_line_pooling(KernelContext& context, InstructionSet set);

}  // namespace lamina::cpu
