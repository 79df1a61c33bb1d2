// A one-dimensional convolution works on an image of one row. The layers between two of them can
// too, and a backend then sees them side by side with no reshape between, and may fuse them.

#include <algorithm>

#include "rewrite/passes/passes.h"

namespace lamina {
namespace {

/// The image [N, 1, W, C] that `tensor` is the line [N, W, C] of; or `kAbsent`.
TensorId image_of_line(const Rewriter& graph, TensorId tensor) {
  const Node* reshape = graph.rank(tensor) == 3 ? graph.reshaped_by(tensor) : nullptr;
  if (reshape == nullptr) return kAbsent;
  Dims image = graph.dims(tensor);
  image.insert(image.begin() + 1, 1);
  return graph.dims(reshape->inputs[0]) == image ? reshape->inputs[0] : kAbsent;
}

}  // namespace

Replacement keep_line_as_image(Rewriter& graph, const Node& node) {
  if (!node.layer.type().is_elementwise || node.layer.type().converts_type ||
      node.outputs.size() != 1 || graph.rank(node.outputs[0]) != 3 ||
      !graph.is_float32(node.outputs[0]))
    return std::nullopt;
  const auto is_line = [&](TensorId input) { return image_of_line(graph, input) != kAbsent; };
  if (std::ranges::none_of(node.inputs, is_line)) return std::nullopt;
  std::vector<TensorId> inputs = node.inputs;
  for (TensorId& input : inputs) {
    if (const TensorId image = image_of_line(graph, input); image != kAbsent) {
      input = image;
    } else if (graph.rank(input) == 3) {
      input = unsqueeze(graph[input], 1).id();
    }
  }
  const Value image = graph[graph.rebuild(node, node.layer, std::move(inputs))[0]];
  return replaced_by(reshape_as(image, graph.dims(node.outputs[0])));
}

}  // namespace lamina
