#pragma once

#include <array>
#include "cpu/simd/instruction_set.h"
#include "lamina/backend/region.h"

namespace lamina::cpu {

/// Whether the query, key, value and output lie as [batch, rows, heads, width] instead of as the
/// layer says.
using Interleaving = std::array<bool, 4>;
inline constexpr size_t kInterleavedOutput = 3;

std::unique_ptr<Workload> make_attention(const Operation& operation, Interleaving interleaved,
                                         size_t threads, InstructionSet set);

}  // namespace lamina::cpu
