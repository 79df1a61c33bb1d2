#pragma once

// How the nodes that Lamina could take are grouped.

#include <cstddef>
#include <string>
#include <vector>

#include "host_graph.h"

namespace lamina::ort {

/// For each node of a graph, why it stays with the host; empty if it is Lamina's.
using Reasons = std::vector<std::string>;

/// Nodes that become one of the host's. No path leaves them and comes back.
struct Partition {
  /// In the graph's order.
  std::vector<size_t> nodes;
  std::vector<const HostValue*> inputs{};
  std::vector<const HostValue*> constants{};
  std::vector<const HostValue*> outputs{};
};

/// Finds what the nodes read from others, and what others read from them.
Partition partition_of(const HostGraph& graph, std::vector<size_t> nodes);

/// Groups Lamina's nodes into as few partitions as the host's allow. A node that could not be at
/// a partition's border, or that the host needs beside one of its own, gets a reason first.
std::vector<Partition> find_partitions(const HostGraph& graph, Reasons& reasons);

/// Whether a model of Lamina's can take or give the value.
bool is_plain_tensor(const HostValue& value);

}  // namespace lamina::ort
