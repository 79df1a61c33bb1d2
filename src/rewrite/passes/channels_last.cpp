#include <algorithm>

#include "lamina/layer_type.h"
#include "lamina/layers/compressed.h"
#include "lamina/layers/convolution.h"
#include "lamina/layers/movement.h"
#include "lamina/layers/normalization.h"
#include "rewrite/passes/passes.h"

namespace lamina {

Replacement use_channels_last(Rewriter& graph, const Node& node) {
  const std::vector<Field>& fields = node.layer.type().fields;
  const auto layout = std::ranges::find(fields, "layout", &Field::name);
  if (layout == fields.end() || layout->get(node.layer) != FieldValue("ChannelsFirst")) {
    return std::nullopt;
  }
  // It is as fast on planes, so it changes only to let a transpose pass.
  if (node.layer.is<InstanceNormalization>() &&
      graph.made_by<Transpose>(node.inputs[0]) == nullptr) {
    return std::nullopt;
  }
  const Permutation permutation = to_channels_last(graph.rank(node.inputs[0]));
  std::vector<TensorId> inputs = node.inputs;
  inputs[0] = transpose(graph[inputs[0]], permutation).id();
  // Only these lay their weights out as they do their data.
  if (node.layer.is<Convolution2d>() || node.layer.is<CompressedConvolution2d>() ||
      node.layer.is<TransposeConvolution2d>()) {
    inputs[1] = transpose(graph[inputs[1]], permutation).id();
  }
  const Layer layer = layout->with(node.layer, "ChannelsLast");
  const Value output = graph[graph.rebuild(node, layer, std::move(inputs))[0]];
  return replaced_by(transpose(output, inverse(permutation)));
}

}  // namespace lamina
