#pragma once

#include <optional>
#include <span>
#include <variant>
#include <vector>

#include "cpu/workloads/broadcast.h"
#include "cpu/workloads/byte_table.h"
#include "lamina/backend/region.h"

namespace lamina::cpu {

/// Elementwise layers in a row that make one pass over their data: arithmetic and clamps on up to
/// three tensors, or unary layers on 8-bit data, whose tables compose.
struct ElementwiseGroup {
  std::vector<TensorId> inputs;
  std::variant<BroadcastPass, ByteTable> pass;

  /// Nothing unless the layers are such a group, and each is the only reader of the one before it.
  static std::optional<ElementwiseGroup> of(const Region& region,
                                            std::span<const Node* const> layers,
                                            InstructionSet set);

  std::unique_ptr<Workload> workload(const TensorInfo& output) const;
};

}  // namespace lamina::cpu
