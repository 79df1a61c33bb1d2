#include <algorithm>
#include <cmath>

#include "graph/epsilon.h"
#include "lamina/layers/compressed.h"
#include "lamina/layers/convolution.h"
#include "lamina/layers/matrix.h"
#include "lamina/layers/movement.h"
#include "rewrite/passes/passes.h"

namespace lamina {
namespace {

/// Whether `operand`, broadcast to `output`, varies along `axis` alone.
bool is_per_channel(const Shape& operand, const Shape& output, size_t axis) {
  if (operand.rank() > output.rank()) return false;
  const size_t skipped = output.rank() - operand.rank();
  const int64_t along = axis >= skipped ? operand[axis - skipped] : 1;
  return operand.elements() == along && (along == 1 || along == output[axis]);
}

Replacement fold_operand(Rewriter& graph, BinaryOperation operation, TensorId result,
                         TensorId operand) {
  const Node* source = graph.readers(result) == 1 ? graph.producer(result) : nullptr;
  if (source == nullptr || !graph.is_constant(operand) || !graph.is_float32(result))
    return std::nullopt;
  const Shape output = graph.info(result).shape;
  const std::optional<ChannelAxes> axes = channel_axes(graph.graph(), *source);
  const bool takes_bias = source->layer.type().inputs.size() > 2;
  if (!axes || !takes_bias || !is_per_channel(graph.shape(operand), output, axes->output))
    return std::nullopt;
  TensorId weights = source->inputs[1];
  TensorId bias = input_of(*source, 2);
  if (!graph.is_constant(weights) || (bias != kAbsent && !graph.is_constant(bias)))
    return std::nullopt;

  // Among trained values, it could no longer be told from them.
  if (is_epsilon(graph.graph().constant(operand))) return std::nullopt;
  const int64_t count = graph.shape(operand).elements();
  const Value vector = reshape(graph[operand], {count});
  if (operation == BinaryOperation::Mul) {
    // An infinite factor would turn a product's zero terms into NaN.
    const std::vector<double> factors = graph.graph().constant(operand).value().to_reals();
    if (!std::ranges::all_of(factors, [](double factor) { return std::isfinite(factor); }))
      return std::nullopt;
    Integers spread(graph.rank(weights), 1);
    spread[axes->weights] = count;
    weights = (graph[weights] * reshape(graph[operand], spread)).id();
  }
  if (bias != kAbsent) {
    bias = binary(operation, graph[bias], vector).id();
  } else if (operation == BinaryOperation::Add) {
    bias = broadcast_to(vector, {output[axes->output]}).id();
  }
  return graph.rebuild(*source, source->layer, {source->inputs[0], weights, bias});
}

/// The axis of a compressed product's output that holds its channels, counted so that it is the
/// same after a reshape that keeps them in place.
std::optional<int64_t> compressed_channel_axis(const Layer& layer) {
  if (layer.is<CompressedFullyConnected>()) return -1;
  const auto* convolution = layer.get_if<CompressedConvolution2d>();
  if (convolution == nullptr) return std::nullopt;
  return convolution->layout == Layout::ChannelsLast ? -1 : 1;
}

/// A reshape may lie in between, as it does after a 1-D convolution.
Replacement fold_compressed_bias(Rewriter& graph, TensorId result, TensorId operand) {
  if (!graph.is_constant(operand) || graph.readers(result) != 1) return std::nullopt;
  const Node* reshaping = graph.reshaped_by(result);
  const Value sums = graph[reshaping != nullptr ? reshaping->inputs[0] : result];
  const Node* source = graph.readers(sums.id()) == 1 ? graph.producer(sums.id()) : nullptr;
  const std::optional<int64_t> axis =
      source != nullptr ? compressed_channel_axis(source->layer) : std::nullopt;
  const Value output = graph[result];
  if (!axis || output.rank() < (*axis == 1 ? 2 : 1) || output.dim(*axis) != sums.dim(*axis) ||
      (*axis == 1 && output.dim(0) != sums.dim(0)) || !graph.can_reshape(sums.id(), result))
    return std::nullopt;
  const Value bias = graph[input_of(*source, 2)];
  if (!is_per_channel(graph.shape(operand), output.info().shape, output.axis(*axis)) ||
      (bias.is_present() && !bias.is_constant()) || is_epsilon(graph.graph().constant(operand)))
    return std::nullopt;
  const Value vector = reshape(graph[operand], {graph[operand].elements()});
  std::vector<TensorId> inputs = source->inputs;
  inputs.resize(std::max<size_t>(inputs.size(), 3), kAbsent);
  inputs[2] = (bias.is_present() ? bias + vector : broadcast_to(vector, {sums.extent(*axis)})).id();
  return replaced_by(
      reshape_as(graph[graph.rebuild(*source, source->layer, inputs)[0]], output.dims()));
}

bool fills_with_zero(const Rewriter& graph, const Node& pad) {
  if (pad.layer.as<Pad>().mode != PadMode::Constant) return false;
  const TensorId value = input_of(pad, 1);
  if (value == kAbsent) return true;
  if (!graph.is_constant(value)) return false;
  const Tensor stored = graph.graph().constant(value).value();
  return stored.viewed_as(graph.info(pad.inputs[0]).with_shape({})).to_reals()[0] == 0;
}

template <class Convolution>
Replacement fold_padding_into(Rewriter& graph, const Node& node) {
  const Node* source = node.layer.is<Convolution>() ? graph.made_by<Pad>(node.inputs[0]) : nullptr;
  if (source == nullptr || !fills_with_zero(graph, *source)) return std::nullopt;
  const auto& pad = source->layer.as<Pad>();
  const auto& original = node.layer.as<Convolution>();
  const bool channels_last = original.layout == Layout::ChannelsLast;
  const size_t height = channels_last ? 1 : 2;
  const size_t weights_height = node.layer.is<DepthwiseConvolution2d>() ? 1 : height;
  for (const size_t axis : {0U, channels_last ? 3U : 1U}) {
    if (pad.before[axis] != 0 || pad.after[axis] != 0) return std::nullopt;
  }
  Convolution layer = original;
  layer.padding = Padding::Explicit;
  for (size_t axis = 0; axis < 2; ++axis) {
    const WindowAxis window =
        window_axis(original, axis, graph.info(node.inputs[0]).shape[height + axis],
                    graph.shape(node.inputs[1])[weights_height + axis]);
    if (window.pad_before == kUnknown) return std::nullopt;
    const int64_t before = window.pad_before + pad.before[height + axis];
    const int64_t after = window.pad_after + pad.after[height + axis];
    if (std::max(before, after) > INT32_MAX) return std::nullopt;
    layer.pad_before[axis] = static_cast<int32_t>(before);
    layer.pad_after[axis] = static_cast<int32_t>(after);
  }
  if (graph.info(source->inputs[0]).shape.elements() == 0) return std::nullopt;
  std::vector<TensorId> inputs = node.inputs;
  inputs[0] = source->inputs[0];
  return graph.rebuild(node, layer, std::move(inputs));
}

}  // namespace

Replacement fold_into_weights(Rewriter& graph, const Node& node) {
  for (const BinaryOperation operation : {BinaryOperation::Add, BinaryOperation::Mul}) {
    const std::optional<Pair> pair = operands_of(node, operation);
    if (!pair) continue;
    auto [result, operand] = *pair;
    if (!graph.is_constant(operand)) std::swap(result, operand);
    if (Replacement folded = fold_operand(graph, operation, result, operand)) return folded;
    if (operation == BinaryOperation::Add) return fold_compressed_bias(graph, result, operand);
  }
  return std::nullopt;
}

Replacement fold_padding(Rewriter& graph, const Node& node) {
  if (Replacement folded = fold_padding_into<Convolution2d>(graph, node)) return folded;
  if (Replacement folded = fold_padding_into<CompressedConvolution2d>(graph, node)) return folded;
  return fold_padding_into<DepthwiseConvolution2d>(graph, node);
}

}  // namespace lamina
