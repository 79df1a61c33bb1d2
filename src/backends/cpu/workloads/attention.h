#pragma once

#include <vector>

#include "cpu/simd/instruction_set.h"
#include "lamina/backend/region.h"

namespace lamina::cpu {

/// Lets each Attention step absorb the transpositions that separate and rejoin its heads, which it
/// can read and write in place.
void fuse_head_transpositions(const Region& region, std::vector<Step>& steps, InstructionSet set);

}  // namespace lamina::cpu
