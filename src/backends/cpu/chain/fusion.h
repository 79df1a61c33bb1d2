#pragma once

#include <vector>

#include "cpu/simd/instruction_set.h"
#include "lamina/backend/backend.h"

namespace lamina::cpu {

/// Compiles a region. Elementwise layers join the epilogue of the convolution or matrix product
/// before them, and runs of those become chains where that is estimated to be faster. `backend`
/// builds the other layers.
std::vector<Step> compile_fused(const Backend& backend, const Region& region, InstructionSet set);

}  // namespace lamina::cpu
