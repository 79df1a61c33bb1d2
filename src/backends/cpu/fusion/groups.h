#pragma once

// Which of a region's layers share a workload. Nothing is built until all of that is decided.

#include <variant>
#include <vector>

#include "cpu/fusion/chains.h"
#include "cpu/fusion/elementwise.h"
#include "cpu/workloads/attention.h"
#include "lamina/backend/backend.h"

namespace lamina::cpu {

/// An Attention layer and the transposes that separate and rejoin its heads, which it can read and
/// write in place. It also stands in for widening a float16 key and value, and for zeroing the
/// results of queries that see no key.
struct AttentionGroup {
  const Node* attention;
  std::vector<TensorId> inputs;
  AttentionSurroundings around{};
};

struct Group {
  /// In the order in which they would run apart. The last gives the output.
  std::vector<const Node*> layers;
  /// Nothing for a layer on its own, which the kernel table builds.
  std::variant<std::monostate, FusedLayers, AttentionGroup, ElementwiseGroup> fusion{};
};

/// Groups for all of a region's layers, in an order in which they can run. They refer to `layers`.
std::vector<Group> find_groups(const Region& region, FusedLayers layers);

/// The one group of a region that needs no search, as is usual when a step is compiled again for
/// another shape: a lone layer that is no product, or elementwise layers that were one pass before.
std::optional<Group> evident_group(const Region& region);

Step build_group(const Backend& backend, const KernelTable& kernels, const Region& region,
                 const Group& group, InstructionSet set);

}  // namespace lamina::cpu
