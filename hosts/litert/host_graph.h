#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "abi.h"
#include "host_tensor.h"

namespace lamina::litert {

struct HostNode {
  /// The host's own number for it.
  int32_t index;
  schema::BuiltinOperator code;
  int32_t version;
  /// "CONV_2D", or a custom operator's own name.
  std::string type;
  /// Any of these tensors may be `abi::kNoTensor`.
  std::span<const int32_t> inputs;
  std::span<const int32_t> outputs;
  std::span<const int32_t> intermediates;
  const void* options;
  std::span<const uint8_t> custom_options;
};

/// Nodes that the host would run as one.
struct HostGroup {
  /// Positions in `HostGraph::nodes`.
  std::vector<size_t> nodes;
  /// The tensors that other nodes or the caller read.
  std::vector<int32_t> outputs;
};

/// One of a model's subgraphs, while the host offers it to the delegate.
class HostGraph {
 public:
  /// Throws UnsupportedModel if the host is of a version that Lamina cannot read.
  explicit HostGraph(abi::Context& context);
  /// With the first `count` nodes that the host made, even if delegates have taken them since.
  HostGraph(abi::Context& context, size_t count);

  const abi::Context& context() const { return context_; }
  /// In the order in which they run.
  std::span<const HostNode> nodes() const { return nodes_; }
  /// For an index from the model's file that the host has not checked.
  bool has_tensor(int32_t index) const { return static_cast<size_t>(index) < readers_.size(); }
  const abi::Tensor& tensor(int32_t index) const { return context_.tensors[index]; }
  /// The positions of the nodes that read the tensor.
  std::span<const size_t> readers(int32_t tensor) const { return readers_[tensor]; }
  /// Its first output's name, as in a file that Lamina loads.
  std::string name_of(const HostNode& node) const;

  /// Whether it is the model's first subgraph.
  bool is_main() const;
  /// How the host would divide the nodes at these positions.
  std::vector<HostGroup> groups(std::span<const size_t> positions) const;

 private:
  void add_node(int32_t index);

  abi::Context& context_;
  std::vector<HostNode> nodes_;
  std::map<int32_t, size_t> positions_;
  std::vector<std::vector<size_t>> readers_;
};

/// Throws BackendError, saying what the host failed to do.
void require_ok(abi::Status status, const char* action);

}  // namespace lamina::litert
