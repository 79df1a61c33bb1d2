#include "lamina/layers/conversion.h"
#include "lamina/layers/movement.h"
#include "rewrite/passes/passes.h"

namespace lamina {
namespace {

bool same_description(const TensorInfo& a, const TensorInfo& b) {
  return a.shape == b.shape && a.type == b.type && a.quantization == b.quantization;
}

}  // namespace

Replacement remove_identity(Rewriter& graph, const Node& node) {
  if (node.inputs.empty() || node.outputs.size() != 1) return std::nullopt;
  const TensorId input = node.inputs[0];
  if (node.layer.type().is_identity_if_alike &&
      same_description(graph.info(input), graph.info(node.outputs[0]))) {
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
  if (const Node* earlier = node.layer.is<Reshape>() ? graph.made_by<Reshape>(input) : nullptr) {
    return replaced_by(reshape(graph[earlier->inputs[0]], graph[node.outputs[0]].shape()));
  }
  if (const Node* earlier = node.layer.is<Bitcast>() ? graph.made_by<Bitcast>(input) : nullptr) {
    const TensorId source = earlier->inputs[0];
    if (graph.shape(source) == graph.shape(input) &&
        graph.shape(input) == graph.shape(node.outputs[0])) {
      return replaced_by(add_layer(node.layer, {graph[source]}));
    }
  }
  return std::nullopt;
}

Replacement settle_transpose(Rewriter& graph, const Node& node) {
  if (!node.layer.is<Transpose>()) return std::nullopt;
  const TensorId input = node.inputs[0];
  Permutation permutation = permutation_of(node.layer);
  if (keeps_element_order(graph.shape(input), permutation) &&
      !graph.info(input).quantization.is_per_axis()) {
    return replaced_by(reshape(graph[input], graph[node.outputs[0]].shape()));
  }
  TensorId& shared =
      graph.transposes.try_emplace({input, std::move(permutation)}, kAbsent).first->second;
  if (graph.producer(shared) != nullptr) return {{shared}};
  shared = node.outputs[0];
  return std::nullopt;
}

}  // namespace lamina
