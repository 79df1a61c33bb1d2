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
  return std::nullopt;
}

}  // namespace lamina
