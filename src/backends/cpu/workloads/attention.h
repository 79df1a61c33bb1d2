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

/// Of the query, the key, the value and the output.
using AxisOrders = std::array<AxisOrder, 4>;
inline constexpr size_t kOutputOrder = 3;

std::unique_ptr<Workload> make_attention(const Operation& operation, const AxisOrders& orders,
                                         size_t threads, InstructionSet set);

}  // namespace lamina::cpu
