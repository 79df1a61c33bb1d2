#include <algorithm>

#include "graph/codes.h"
#include "lamina/layers/convolution.h"
#include "lamina/layers/matrix.h"
#include "lamina/layers/movement.h"
#include "lamina/layers/normalization.h"
#include "rewrite/passes/decompose.h"
#include "rewrite/passes/other_forms.h"
#include "rewrite/passes/passes.h"

namespace lamina {
namespace {

bool scales_per_output_channel(const TensorInfo& weights, size_t axis) {
  return !weights.quantization.is_per_axis() || weights.quantization.axis() == axis;
}

Replacement use_depthwise(Rewriter& graph, const Node& node) {
  const auto& layer = node.layer.as<Convolution2d>();
  const bool channels_last = layer.layout == Layout::ChannelsLast;
  if (layer.groups == 1 || graph.shape(node.inputs[1])[channels_last ? 3 : 1] != 1)
    return std::nullopt;
  std::vector<TensorId> inputs = node.inputs;
  inputs[1] =
      transpose(graph[inputs[1]], channels_last ? Permutation{3, 1, 2, 0} : Permutation{1, 2, 3, 0})
          .id();
  const DepthwiseConvolution2d depthwise{layer.strides,    layer.dilations, layer.padding,
                                         layer.pad_before, layer.pad_after, layer.layout};
  return graph.rebuild(node, depthwise, std::move(inputs));
}

Replacement orient_weights(Rewriter& graph, const Node& node) {
  const TensorInfo weights = graph.info(node.inputs[1]);
  if (!is_float(weights.type) || !are_large_weights(weights)) return transpose_weights(graph, node);
  const std::optional<Node> source = graph.folded_from(node.inputs[1]);
  if (!source || !source->layer.is<Transpose>()) return std::nullopt;
  const bool swaps = !is_identity(permutation_of(source->layer));
  return graph.rebuild(node, FullyConnected{node.layer.as<FullyConnected>().inputs_major != swaps},
                       {node.inputs[0], source->inputs[0], input_of(node, 2)});
}

Replacement use_square(Rewriter& graph, const Node& node) {
  const auto power = operands_of(node, BinaryOperation::Power);
  if (!power || graph.scalar(power->second) != 2.0) return std::nullopt;
  return replaced_by(
      reshape_as(unary(UnaryOperation::Square, graph[power->first]), graph.dims(node.outputs[0])));
}

}  // namespace

Replacement canonicalize(Rewriter& graph, const Node& node) {
  if (node.layer.is<Convolution2d>()) return use_depthwise(graph, node);
  const auto is_constant = [&](TensorId input) { return graph.is_constant(input); };
  const bool fixed_statistics =
      node.layer.is<BatchNormalization>() && graph.is_float32(node.inputs[0]) &&
      std::all_of(node.inputs.begin() + 1, node.inputs.end(), is_constant);
  if (fixed_statistics) return decompose(graph, node);
  return use_square(graph, node);
}

Replacement use_fully_connected(Rewriter& graph, const Node& node) {
  if (node.layer.is<FullyConnected>()) return orient_weights(graph, node);
  const auto* product = node.layer.get_if<BatchMatMul>();
  if (product == nullptr || product->transpose_a || product->adjoint_a || product->adjoint_b ||
      !graph.is_constant(node.inputs[1])) {
    return std::nullopt;
  }
  const TensorInfo matrix = graph.info(node.inputs[1]);
  const bool takes_weights = !matrix.quantization || is_8_bit(matrix.type);
  if (matrix.shape.rank() != 2 || !takes_weights ||
      !scales_per_output_channel(matrix, product->transpose_b ? 0 : 1)) {
    return std::nullopt;
  }
  return graph.rebuild(node, FullyConnected{.inputs_major = !product->transpose_b}, node.inputs);
}

}  // namespace lamina
