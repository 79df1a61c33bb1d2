#include "rewrite/passes/other_layers.h"

#include <algorithm>

#include "lamina/layers/convolution.h"
#include "lamina/layers/matrix.h"
#include "lamina/layers/movement.h"
#include "lamina/layers/pooling.h"
#include "layers/index_geometry.h"

namespace lamina {
namespace {

template <class Convolution>
Replacement pad_ahead_of(Rewriter& graph, const Node& node) {
  const auto* original = node.layer.get_if<Convolution>();
  if (original == nullptr) return std::nullopt;
  const size_t height = original->layout == Layout::ChannelsLast ? 1 : 2;
  const size_t weights_height = node.layer.is<DepthwiseConvolution2d>() ? 1 : height;
  Pad pad{Integers(4), Integers(4)};
  double cells = 1;
  double padded_cells = 1;
  for (size_t axis = 0; axis < 2; ++axis) {
    const WindowAxis window =
        window_axis(*original, axis, graph.shape(node.inputs[0])[height + axis],
                    graph.shape(node.inputs[1])[weights_height + axis]);
    pad.before[height + axis] = window.pad_before;
    pad.after[height + axis] = window.pad_after;
    const auto extent = static_cast<double>(graph.shape(node.inputs[0])[height + axis]);
    cells *= extent;
    padded_cells *= extent + static_cast<double>(window.pad_before + window.pad_after);
  }
  // The layer itself never stores its padding, which may come to gigabytes.
  constexpr double kSpareCells = 1 << 16U;
  if (padded_cells > (16 * cells) + kSpareCells) return std::nullopt;
  const bool pads = pad.before != Integers(4) || pad.after != Integers(4);
  if (!pads && original->padding == Padding::Explicit) return std::nullopt;
  Convolution layer = *original;
  layer.padding = Padding::Explicit;
  layer.pad_before = layer.pad_after = {};
  std::vector<TensorId> inputs = node.inputs;
  if (pads) inputs[0] = add_layer(pad, {graph[inputs[0]]}).id();
  return graph.rebuild(node, layer, std::move(inputs));
}

/// Nothing unless the layer is a product with a slot for a bias.
std::optional<ChannelAxes> biased_axes(const Rewriter& graph, const Node& node) {
  return node.layer.type().inputs.size() > 2 ? channel_axes(graph.graph(), node) : std::nullopt;
}

Replacement rebuild_in_shape(Rewriter& graph, const Node& node, const Layer& layer,
                             std::vector<TensorId> inputs) {
  const Value result = graph[graph.rebuild(node, layer, std::move(inputs))[0]];
  return replaced_by(reshape(result, graph[node.outputs[0]].shape()));
}

}  // namespace

Replacement pad_apart(Rewriter& graph, const Node& node) {
  if (Replacement apart = pad_ahead_of<Convolution2d>(graph, node)) return apart;
  return pad_ahead_of<DepthwiseConvolution2d>(graph, node);
}

Replacement add_bias_apart(Rewriter& graph, const Node& node) {
  const std::optional<ChannelAxes> axes = biased_axes(graph, node);
  if (!axes || input_of(node, 2) == kAbsent || !graph.is_float32(node.outputs[0]))
    return std::nullopt;
  const Value sums = graph[graph.rebuild(node, node.layer, {node.inputs[0], node.inputs[1]})[0]];
  return replaced_by(sums +
                     along(graph[node.inputs[2]], static_cast<int64_t>(axes->output), sums.rank()));
}

Replacement add_zero_bias(Rewriter& graph, const Node& node) {
  const std::optional<ChannelAxes> axes = biased_axes(graph, node);
  if (!axes || input_of(node, 2) != kAbsent) return std::nullopt;
  const TensorInfo output = graph.info(node.outputs[0]);
  const DataType type = output.is_quantized() ? DataType::Int32 : output.type;
  const Value zeros = graph.shared_constant(Tensor({{output.shape[axes->output]}, type}));
  return graph.rebuild(node, node.layer, {node.inputs[0], node.inputs[1], zeros.id()});
}

Replacement depthwise_as_groups(Rewriter& graph, const Node& node) {
  const auto* own = node.layer.get_if<DepthwiseConvolution2d>();
  if (own == nullptr) return std::nullopt;
  const bool is_last = own->layout == Layout::ChannelsLast;
  const int64_t groups = graph.shape(node.inputs[0])[is_last ? 3 : 1];
  if (groups > INT32_MAX) return std::nullopt;
  std::vector<TensorId> inputs = node.inputs;
  inputs[1] =
      transpose(graph[inputs[1]], is_last ? Permutation{3, 1, 2, 0} : Permutation{3, 0, 1, 2}).id();
  const Convolution2d layer{own->strides,    own->dilations, own->padding,
                            own->pad_before, own->pad_after, static_cast<int32_t>(groups),
                            own->layout};
  return graph.rebuild(node, layer, std::move(inputs));
}

Replacement dense_as_convolution(Rewriter& graph, const Node& node) {
  const auto* dense = node.layer.get_if<FullyConnected>();
  if (dense == nullptr) return std::nullopt;
  const Value x = graph[node.inputs[0]];
  const Value weights = move_axis(graph[node.inputs[1]], dense->inputs_major ? 0 : 1, 1);
  const int64_t depth = x.extent(-1);
  std::vector<TensorId> inputs = node.inputs;
  inputs[0] = reshape(x, {1, 1, product(part(x.shape(), 0, x.rank() - 1)), depth}).id();
  inputs[1] = reshape(weights, {weights.extent(0), 1, 1, depth}).id();
  return rebuild_in_shape(graph, node, Convolution2d{}, std::move(inputs));
}

Replacement dense_as_matrix_product(Rewriter& graph, const Node& node) {
  const auto* dense = node.layer.get_if<FullyConnected>();
  if (dense == nullptr || input_of(node, 2) != kAbsent) return std::nullopt;
  const Value x = graph[node.inputs[0]];
  return rebuild_in_shape(graph, node, BatchMatMul{.transpose_b = !dense->inputs_major},
                          {(x.rank() < 2 ? unsqueeze(x, 0) : x).id(), node.inputs[1]});
}

Replacement pointwise_as_dense(Rewriter& graph, const Node& node) {
  const auto* own = node.layer.get_if<Convolution2d>();
  if (own == nullptr || own->layout != Layout::ChannelsLast || own->groups != 1 ||
      own->strides != Size2{1, 1})
    return std::nullopt;
  const Integers filter = graph[node.inputs[1]].shape();
  const auto pixels = [&](TensorId tensor) { return part(graph[tensor].shape(), 0, 3); };
  if (filter[1] != 1 || filter[2] != 1 || pixels(node.inputs[0]) != pixels(node.outputs[0]))
    return std::nullopt;
  std::vector<TensorId> inputs = node.inputs;
  inputs[1] = reshape(graph[inputs[1]], {filter[0], filter[3]}).id();
  return graph.rebuild(node, FullyConnected{}, std::move(inputs));
}

Replacement reduction_as_pooling(Rewriter& graph, const Node& node) {
  const auto* own = node.layer.get_if<Reduce>();
  if (own == nullptr ||
      (own->operation != ReduceOperation::Mean && own->operation != ReduceOperation::Max))
    return std::nullopt;
  const TensorInfo input = graph.info(node.inputs[0]);
  if (input.shape.rank() != 4 || input.elements() == 0 || input.elements() > INT32_MAX ||
      !(is_float(input.type) || input.is_quantized()))
    return std::nullopt;
  const auto reduced = reduced_axes(*own, 4);
  if (reduced[0] || !reduced[2] || reduced[1] == reduced[3]) return std::nullopt;
  const size_t height = reduced[1] ? 1 : 2;
  const Pooling2d layer{.function = own->operation == ReduceOperation::Mean
                                        ? PoolingFunction::Average
                                        : PoolingFunction::Max,
                        .window = {static_cast<int32_t>(input.shape[height]),
                                   static_cast<int32_t>(input.shape[height + 1])},
                        .layout = reduced[1] ? Layout::ChannelsLast : Layout::ChannelsFirst};
  return rebuild_in_shape(graph, node, layer, node.inputs);
}

Replacement relu_as_clamp(Rewriter& graph, const Node& node) {
  const auto* own = node.layer.get_if<Activation>();
  if (own == nullptr || own->function != ActivationFunction::Relu) return std::nullopt;
  const Activation clamp{ActivationFunction::Clamp, 0, static_cast<float>(kInfinity)};
  return graph.rebuild(node, clamp, node.inputs);
}

}  // namespace lamina
