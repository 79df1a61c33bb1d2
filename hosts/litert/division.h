#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <vector>

#include "common/host_options.h"
#include "common/node_log.h"
#include "common/shared_threads.h"
#include "host_graph.h"
#include "partition.h"

namespace lamina::litert {

/// Who gets which of a subgraph's nodes. Nodes have the host's numbers here.
struct Division {
  std::vector<int32_t> taken{};
  /// By the first node of each group that the host will make of those.
  std::map<int32_t, std::unique_ptr<Partition>> partitions{};
  hosts::NodeLog log{};
};

Division divide(const HostGraph& graph, Subgraphs& subgraphs, const hosts::HostOptions& options,
                const std::shared_ptr<hosts::SharedThreads>& threads);

}  // namespace lamina::litert
