#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "lamina/graph.h"

namespace lamina {

/// The tensors that take the place of a node's outputs, or nothing to keep the node.
using Replacement = std::optional<std::vector<TensorId>>;

/// Rewrites a graph in place. Tensors keep their ids, and untouched nodes are not checked again, so
/// a sweep costs little more than its rewrites.
class GraphEditor {
 public:
  explicit GraphEditor(Graph& graph);

  /// While a sweep runs, `nodes()` holds only what the current rewrite has added.
  Graph& graph() { return graph_; }
  const Graph& graph() const { return graph_; }

  /// Shows each node to `rewrite` in order, inferring it again first if its inputs have changed.
  /// To replace it, `rewrite` adds layers to `graph()`; they are shown next, and unless named take
  /// the node's name. Nodes that nothing reads any more are dropped. Returns whether any node was
  /// replaced; throws LimitExceeded if the graph grows by more than `growth_limit` nodes.
  bool sweep(const std::function<Replacement(const Node&)>& rewrite, size_t growth_limit);

  /// During a sweep: the node that computes `tensor`, or null. It stays valid for the sweep.
  const Node* producer(TensorId tensor) const;
  /// During a sweep: how many input slots and graph outputs read `tensor`.
  uint32_t readers(TensorId tensor) const;
  /// During a sweep: makes `tensor` a further output, so that whatever computes it stays.
  void pin(TensorId tensor);
  /// During a sweep: records that the producer of `tensor` does the work of `node` too, so that
  /// pins and reports still find that layer.
  void absorb(TensorId tensor, const Node& node);
  /// During a sweep: the layers that the current rewrite has added, for setting their flags.
  std::span<Node> added_nodes() { return graph_.nodes_; }
  /// A tensor that nothing computes.
  TensorId add_placeholder(const TensorInfo& info);

  // Between sweeps:
  /// The next sweep infers everything that depends on the input again.
  void set_input_info(size_t input, const TensorInfo& info);
  void set_input_value(size_t input, const ConstantData& value);
  /// Keeps only these nodes, in this order.
  void select_nodes(std::span<const size_t> order);
  void set_inputs(std::span<const TensorId> inputs);
  void set_outputs(std::span<const TensorId> outputs);
  /// A graph of just these nodes, with these tensors as its ports. It copies no other tensor.
  static Graph excerpt(const Graph& graph, std::span<const size_t> nodes,
                       std::span<const TensorId> inputs, std::span<const TensorId> outputs);
  /// Forgets the tensors that no node or port names, and numbers the rest anew.
  void drop_unused_tensors();
  /// Leaves only the constants' descriptions, so that the graph can no longer run.
  void drop_constant_values();
  /// Turns state variables into further inputs and outputs, and returns their initial values.
  std::vector<Tensor> expose_states();
  /// Names each unnamed node after its type and position.
  void name_nodes();
  /// Gives `name` to the unnamed nodes from `first` on.
  static void name_nodes(Graph& graph, size_t first, const std::string& name);

  // These change one thing and check nothing, so the caller must keep the graph valid.
  /// What the node's outputs are, given its inputs as they are now.
  std::vector<TensorInfo> infer(const Node& node) const;
  void set_info(TensorId tensor, const TensorInfo& info);
  void set_value(TensorId tensor, const ConstantData& value);
  void set_layer(size_t node, const Layer& layer) { graph_.nodes_[node].layer = layer; }
  std::vector<Node> take_nodes() { return std::exchange(graph_.nodes_, {}); }
  void set_nodes(std::vector<Node> nodes) { graph_.nodes_ = std::move(nodes); }
  /// Takes back all that was added after the graph had so many.
  void truncate(size_t nodes, size_t tensors);

 private:
  static constexpr uint32_t kNone = UINT32_MAX;

  struct Use {
    TensorId replaced_by = kAbsent;
    uint32_t readers = 0;
    uint32_t producer = kNone;
    bool changed = false;
  };
  struct Visited {
    Node node;
    bool dropped = false;
    size_t last_read = 0;
  };

  Use& use(TensorId tensor);
  TensorId current(TensorId tensor);
  void count_readers(const Node& node);
  void refresh(Node& node);
  void keep(Node node);
  void replace(Node node, std::span<const TensorId> outputs, std::vector<Node>& pending);
  void release(Node& node, std::vector<std::string>& names);
  bool is_unread(const Node& node);
  bool is_unread(const Node& node, size_t& slot);
  void finish_sweep();
  std::vector<Port> ports(std::span<const TensorId> tensors) const;

  Graph& graph_;
  std::vector<Use> uses_;
  std::deque<Visited> visited_;
};

/// For each tensor, how many input slots and graph outputs read it.
std::vector<uint32_t> count_readers(const Graph& graph);

}  // namespace lamina
