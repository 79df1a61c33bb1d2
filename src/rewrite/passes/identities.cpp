#include "lamina/layers/conversion.h"
#include "lamina/layers/movement.h"
#include "rewrite/passes/passes.h"

namespace lamina {
namespace {

bool are_alike(const Rewriter& graph, TensorId first, TensorId second) {
  const TensorInfo a = graph.info(first);
  const TensorInfo b = graph.info(second);
  return a.shape == b.shape && a.type == b.type && a.quantization == b.quantization &&
         graph.dims(first) == graph.dims(second);
}

Replacement merge_slices(Rewriter& graph, const Node& node) {
  const Node* earlier = graph.solely_made_by<Slice>(node.inputs[0]);
  // With a free extent, the earlier slice might turn out not to fit.
  if (earlier == nullptr || !graph.info(earlier->inputs[0]).shape.is_static()) return std::nullopt;
  Slice both{earlier->layer.as<Slice>().begin, graph[node.outputs[0]].shape()};
  for (size_t axis = 0; axis < both.begin.size(); ++axis)
    both.begin[axis] += node.layer.as<Slice>().begin[axis];
  return graph.rebuild(node, both, {earlier->inputs[0]});
}

/// A layer that only moves blocks takes either layout, so transposes on both sides are a waste.
template <class Blocked>
Replacement restore_channels_first(Rewriter& graph, const Node& node) {
  const Node* middle = graph.solely_made_by<Blocked>(node.inputs[0]);
  const Node* first = middle != nullptr ? graph.made_by<Transpose>(middle->inputs[0]) : nullptr;
  const Permutation inward = to_channels_last(4);
  if (first == nullptr || middle->layer.as<Blocked>().layout != Layout::ChannelsLast ||
      permutation_of(first->layer) != inward || permutation_of(node.layer) != inverse(inward))
    return std::nullopt;
  const Blocked layer{middle->layer.as<Blocked>().block, Layout::ChannelsFirst};
  return replaced_by(add_layer(layer, {graph[first->inputs[0]]}));
}

}  // namespace

Replacement remove_identity(Rewriter& graph, const Node& node) {
  if (node.inputs.empty() || node.outputs.size() != 1) return std::nullopt;
  const TensorId input = node.inputs[0];
  if (node.layer.type().is_identity_if_alike && are_alike(graph, input, node.outputs[0])) {
    return {{input}};
  }
  if (node.layer.is<Transpose>()) {
    const Permutation permutation = permutation_of(node.layer);
    if (is_identity(permutation)) return {{input}};
    const Node* earlier = graph.made_by<Transpose>(input);
    if (earlier == nullptr) return std::nullopt;
    return replaced_by(
        transpose(graph[earlier->inputs[0]], compose(permutation_of(earlier->layer), permutation)));
  }
  if (node.layer.is<Slice>()) return merge_slices(graph, node);
  if (const Node* earlier = is_reshape(node.layer) ? graph.reshaped_by(input) : nullptr) {
    // The names that are about to lose their tensor may have no other.
    if (graph.can_reshape(earlier->inputs[0], node.outputs[0]))
      return replaced_by(reshape_as(graph[earlier->inputs[0]], graph.dims(node.outputs[0])));
  }
  if (const Node* earlier = node.layer.is<Bitcast>() ? graph.made_by<Bitcast>(input) : nullptr) {
    const TensorId source = earlier->inputs[0];
    if (graph.rank(source) == graph.rank(input) &&
        graph.rank(input) == graph.rank(node.outputs[0])) {
      return replaced_by(add_layer(node.layer, {graph[source]}));
    }
  }
  return std::nullopt;
}

Replacement settle_transpose(Rewriter& graph, const Node& node) {
  if (!node.layer.is<Transpose>()) return std::nullopt;
  const TensorId input = node.inputs[0];
  const Permutation permutation = permutation_of(node.layer);
  if (keeps_element_order(graph.info(input).shape, permutation) &&
      !graph.info(input).quantization.is_per_axis()) {
    return replaced_by(reshape_as(graph[input], graph.dims(node.outputs[0])));
  }
  if (Replacement restored = restore_channels_first<SpaceToDepth>(graph, node)) return restored;
  return restore_channels_first<DepthToSpace>(graph, node);
}

}  // namespace lamina
