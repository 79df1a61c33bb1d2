#pragma once

#include <optional>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "graph/editor.h"
#include "graph/nodes.h"
#include "graph/value.h"
#include "lamina/layer_type.h"
#include "lamina/layers/elementwise.h"
#include "layers/permutation.h"
#include "rewrite/constant_folder.h"

namespace lamina {

/// The operands of a binary layer.
using Pair = std::pair<TensorId, TensorId>;

/// Looks back from the node that a sweep is at. New layers are written as expressions on `Value`s.
class Rewriter {
 public:
  Rewriter(GraphEditor& editor, ConstantFolder& folder)
      : graph_(editor.graph()), editor_(editor), folder_(folder) {}

  Graph& graph() const { return graph_; }
  Value operator[](TensorId tensor) { return {graph_, tensor}; }
  /// Another layer in `node`'s place, with its name and output quantisation.
  std::vector<TensorId> rebuild(const Node& node, Layer layer, std::vector<TensorId> inputs);

  /// The outputs of the node that computes `first`, which is the same layer on the same inputs;
  /// nothing if it is gone, or quantises its outputs otherwise.
  Replacement share(const Node& node, TensorId first);

  // By value, since adding a layer moves the graph's own.
  TensorInfo info(TensorId tensor) const { return graph_.info(tensor); }
  size_t rank(TensorId tensor) const { return graph_.info(tensor).shape.rank(); }
  /// Compare these, and never two shapes: one unknown extent looks like any other.
  Dims dims(TensorId tensor) const { return Value(graph_, tensor).dims(); }
  /// Throws NeedsNumber unless every extent is known.
  Shape shape(TensorId tensor) const { return Shape(Value(graph_, tensor).shape()); }
  /// Whether nothing that is known tells the two shapes apart.
  bool may_be_alike(TensorId a, TensorId b) const {
    return graph_.info(a).shape.is_compatible_with(graph_.info(b).shape);
  }
  bool is_constant(TensorId tensor) const { return tensor != kAbsent && graph_.constant(tensor); }
  bool is_float32(TensorId tensor) const { return graph_.info(tensor).type == DataType::Float32; }
  /// The value of a float constant that has one element.
  std::optional<double> scalar(TensorId tensor) const;

  uint32_t readers(TensorId tensor) const { return editor_.readers(tensor); }
  /// The node that computes `tensor`, unless it has absorbed its fill of others.
  const Node* producer(TensorId tensor) const;
  /// The node that computes `tensor`, if it is a `T`.
  template <Descriptor T>
  const Node* made_by(TensorId tensor) const {
    const Node* node = producer(tensor);
    return node != nullptr && node->layer.is<T>() ? node : nullptr;
  }
  /// The same, if `tensor` also has one reader, so that the node goes once that is replaced.
  template <Descriptor T>
  const Node* solely_made_by(TensorId tensor) const {
    return readers(tensor) == 1 ? made_by<T>(tensor) : nullptr;
  }

  /// The layer that was folded to give a constant, with its inputs. Only a large constant that has
  /// not been computed remembers it.
  std::optional<Node> folded_from(TensorId tensor);
  /// A constant that keeps its identity from plan to plan, and so its packed form.
  Value shared_constant(const Tensor& value) {
    return (*this)[graph_.add_constant(folder_.shared(value))];
  }
  const Permissions& permissions() const { return folder_.permissions(); }

  /// Whether a reshape of `tensor` could find out the extents of `like`.
  bool can_reshape(TensorId tensor, TensorId like) const;
  /// Whether `tensor` has these extents. Where only names differ, it takes them to be equal if it
  /// may, and each shape is then checked for that.
  bool assume_dims(TensorId tensor, const Dims& dims);
  /// The reshape that computes `tensor`, or null.
  const Node* reshaped_by(TensorId tensor) const;

  /// The operands of the node that computes `tensor` with `operation`.
  std::optional<Pair> operands(TensorId tensor, BinaryOperation operation) const;
  /// The input of the node that computes `tensor` with `operation`; else `kAbsent`.
  TensorId operand(TensorId tensor, UnaryOperation operation) const;

  /// The first output of each node that this sweep has kept, by its layer and its inputs.
  std::unordered_map<std::string, TensorId> first_results;
  /// Whether this sweep has removed any.
  bool has_dead_channels = false;

 private:
  Graph& graph_;
  GraphEditor& editor_;
  ConstantFolder& folder_;
};

/// A node's operands if it is this binary operation.
std::optional<Pair> operands_of(const Node& node, BinaryOperation operation);

/// Where the node keeps its output channels, if it is a sum of products.
std::optional<ChannelAxes> channel_axes(const Graph& graph, const Node& node);

/// What replaces a node that has one output.
inline Replacement replaced_by(Value output) { return {{output.id()}}; }

/// An optional input, or `kAbsent`.
inline TensorId input_of(const Node& node, size_t slot) {
  return slot < node.inputs.size() ? node.inputs[slot] : kAbsent;
}

}  // namespace lamina
