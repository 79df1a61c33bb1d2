#pragma once

#include <array>
#include <cstdint>
#include <memory>

#include "cpu/simd/instruction_set.h"
#include "lamina/backend/workload.h"
#include "lamina/operation.h"

namespace lamina::cpu {

/// A tensor's axes in the order in which they lie in memory. The last stays last.
struct AxisOrder {
  std::array<uint8_t, Shape::kMaxRank> axes{0, 1, 2, 3, 4, 5, 6, 7};
};

/// How the operands lie in memory.
struct AttentionStorage {
  /// Of the query, the key, the value and the output.
  std::array<AxisOrder, 4> orders{};
  /// Whether the key and the value are float16.
  bool has_halves = false;
};
inline constexpr size_t kOutputOrder = 3;

std::unique_ptr<Workload> make_attention(const Operation& operation,
                                         const AttentionStorage& storage, size_t threads,
                                         InstructionSet set);

}  // namespace lamina::cpu
