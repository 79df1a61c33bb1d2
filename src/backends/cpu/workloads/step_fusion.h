#pragma once

#include <vector>

#include "cpu/simd/instruction_set.h"
#include "lamina/backend/region.h"

namespace lamina::cpu {

/// Merges steps where one pass can do their work: chains of arithmetic and clamps on up to three
/// tensors, chains of 8-bit tables, and attention with the transpositions around it.
std::vector<Step> fuse_steps(const Region& region, std::vector<Step> steps, InstructionSet set);

}  // namespace lamina::cpu
