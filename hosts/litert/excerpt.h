#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "host_graph.h"
#include "lamina/graph.h"
#include "lamina/options.h"
#include "subgraphs.h"

namespace lamina::litert {

/// Some of a host's nodes as a TFLite file, so that they go through the importer as any file's do.
/// It refers to the host's constants where they lie, and lasts after the nodes are out of reach.
class Excerpt {
 public:
  /// `nodes` are positions, in order, of nodes that have passed `screen`.
  Excerpt(const HostGraph& graph, Subgraphs& subgraphs, std::span<const size_t> nodes,
          std::span<const int32_t> outputs);

  /// The host's tensors for the graph's inputs and outputs. A variable tensor is among both, since
  /// the host keeps it between runs.
  std::span<const int32_t> inputs() const { return inputs_; }
  std::span<const int32_t> outputs() const { return outputs_; }
  /// The position of the node that a layer of this name comes from, or whose subgraph it is in.
  std::optional<size_t> node_named(const std::string& layer) const;
  /// The subgraphs that the nodes call, which the host then has no use for.
  std::span<const abi::Context* const> absorbed() const { return absorbed_; }

  Graph read(const Options& options) const;

 private:
  struct File;
  class GraphWriter;

  std::vector<int32_t> inputs_;
  std::vector<int32_t> outputs_;
  std::map<std::string, size_t> nodes_by_name_;
  std::vector<const abi::Context*> absorbed_;
  std::vector<std::byte> file_;
  std::vector<Tensor> constants_;
};

}  // namespace lamina::litert
