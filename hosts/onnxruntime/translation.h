#pragma once

#include "host_graph.h"
#include "lamina/graph.h"
#include "lamina/options.h"
#include "lent_weights.h"
#include "partitions.h"

namespace lamina::ort {

/// Writes the partition as an ONNX model, and has the importer read that. The graph's ports are
/// the partition's, and its layers have the nodes' names. Throws as `read_graph` does.
Graph translate(const HostGraph& graph, const Partition& partition, LentWeights& weights,
                const Options& options);

}  // namespace lamina::ort
