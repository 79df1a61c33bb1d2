#pragma once

// Decides which of a graph's nodes Lamina takes, by planning them.

#include <vector>

#include "common/host_options.h"
#include "host_graph.h"
#include "lent_weights.h"
#include "partitions.h"
#include "planned_partition.h"

namespace lamina::ort {

struct Claim {
  std::vector<size_t> nodes;
  PlannedPartition plan;
};

struct Division {
  std::vector<Claim> claims;
  Reasons reasons;
};

Division divide(const HostGraph& graph, const hosts::HostOptions& options, LentWeights& weights);

/// Whether Lamina knows everything in a graph of one branch or loop. It plans nothing.
bool may_take_whole(const HostGraph& control_flow, const hosts::HostOptions& options);

}  // namespace lamina::ort
