#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <unordered_set>
#include <vector>

#include "graph/dim_names.h"
#include "plan/bind.h"
#include "plan/tensor_index.h"
#include "plan/twins.h"

namespace lamina {

/// One unknown extent of a simplified graph.
struct NamedExtent {
  TensorId tensor;
  uint32_t axis;
  uint32_t name;
  /// What the name was assumed to be at least.
  uint32_t least;
};

/// A graph that has been simplified with names in place of some extents.
struct Simplified {
  /// Outputs past `outputs` only keep layers whose shapes were guessed.
  Simplified(const Graph& named, DimNames& names, size_t outputs);

  Graph graph;
  size_t outputs;
  /// Those of one name are adjacent.
  std::vector<NamedExtent> extents;
  /// Why the passes have to look at it again for each shape; or empty.
  std::string unfinished;
  std::vector<std::shared_ptr<const void>> derived_constants;
};

/// A record of what it took to bind a simplified graph to some shapes. Replaying it binds the same
/// graph to other shapes in place, and touches only the layers that they change.
class Tape {
 public:
  /// Binds `graph`, a copy of `simplified.graph`, and leaves in it only the layers that must run.
  /// Throws InvalidModel if the shapes do not fit it, or break what its names say.
  Tape(Graph& graph, const Simplified& simplified, std::span<const BoundInput> inputs,
       ConstantFolder& folder, const PlanContext& context);

  /// Why the passes should look at the bound graph again; or empty.
  const std::string& unfinished() const { return unfinished_; }

  /// Call before the first replay. The graph's nodes may have been reordered.
  void attach(const Graph& graph);
  /// Returns false if these shapes need other layers; the graph is then fit only for another
  /// replay. If it throws, as the constructor does, the graph is lost.
  bool replay(Graph& graph, std::span<const BoundInput> inputs, const PlanContext& context);
  /// The tensors whose shape, value or layer the replays since `settle` have changed.
  std::span<const TensorId> changed() const { return changed_; }
  bool has_changed(TensorId tensor) const {
    return tensor != kAbsent && changes_[index_of(tensor)] != 0;
  }
  bool has_new_layer(TensorId tensor) const {
    return (changes_[index_of(tensor)] & kItsLayer) != 0;
  }
  const Looks& looks() const { return looks_; }
  /// Whether its descriptor and its constants are as they were.
  bool has_only_new_shapes(const Graph& graph, const Node& node) const;
  void settle();

 private:
  enum class Action : uint8_t { Infer, Fold, Expand };
  /// Bits of `changes_`.
  enum Change : uint8_t { kTensor = 1, kItsLayer = 2 };

  struct Entry {
    Action action;
    /// Of an expansion, the outputs are the tensors that it gave.
    Node node;
    /// What an expansion added: these tensors, and the nodes of the entries after it.
    uint32_t first_tensor = 0;
    uint32_t tensors = 0;
    uint32_t nodes = 0;
  };
  /// An output of a deferred layer, and what the passes took it to be.
  struct Promise {
    TensorId tensor;
    TensorInfo info;
  };

  void record(GraphEditor& editor, Node node, ConstantFolder& folder, const PlanContext& context);
  std::vector<TensorId> record_expansion(GraphEditor& editor, Node node, ConstantFolder& folder,
                                         const PlanContext& context);
  bool fold(GraphEditor& editor, const Node& node, ConstantFolder& folder);
  void hold_constants(const Graph& graph, const Node& node);
  void keep_live_nodes(GraphEditor& editor);
  static void check_promise(const Graph& graph, const Promise& promise);
  /// Checks the extents of one name, from the first of them, and returns the next name's first.
  size_t check_name(const Graph& graph, size_t first) const;
  void check_changes(const Graph& graph) const;

  void note(TensorId tensor, Change change);
  bool copy_from_twin(GraphEditor& editor, size_t index);
  void infer_again(GraphEditor& editor, const Node& node, const Limits& limits);
  bool fold_again(GraphEditor& editor, const Node& node, const ConstantFolder& folder);
  bool expand_again(GraphEditor& editor, size_t index);
  void set_layer(GraphEditor& editor, size_t index, Layer layer);
  void set_value(GraphEditor& editor, TensorId tensor, const ConstantData& value);

  std::vector<Entry> entries_;
  std::vector<NamedExtent> extents_;
  std::vector<Promise> promises_;
  std::string unfinished_;
  /// The values that replays fold from, which might otherwise be computed for each.
  std::vector<std::shared_ptr<const void>> held_;
  /// While recording: the constants that follow from the shapes.
  std::unordered_set<TensorId> varying_;
  /// By tensor.
  std::vector<uint8_t> changes_;
  std::vector<uint32_t> producers_;
  std::vector<TensorId> changed_;
  /// By entry: whether a replay has to visit it.
  std::vector<uint8_t> is_due_;
  TensorIndex readers_;
  /// Where the names of a tensor's extents begin in `extents_`.
  TensorIndex names_;
  Looks looks_;
  /// Of the entries that only infer one output; and that output.
  Twins twins_;
  std::vector<TensorId> results_;
};

}  // namespace lamina
