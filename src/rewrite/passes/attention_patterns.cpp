#include <algorithm>
#include <cmath>

#include "lamina/layers/attention.h"
#include "lamina/layers/control_flow.h"
#include "lamina/layers/matrix.h"
#include "lamina/layers/movement.h"
#include "lamina/layers/normalization.h"
#include "lamina/layers/reduction.h"
#include "layers/extents.h"
#include "rewrite/passes/factors.h"
#include "rewrite/passes/passes.h"

namespace lamina {
namespace {

/// Splits a number off a tensor, multiplying `scale` by it.
TensorId unscaled(const Rewriter& graph, TensorId tensor, double& scale) {
  const Product product = factors(graph, tensor);
  if (product.tensors.size() != 1 || graph.dims(product.tensors[0]) != graph.dims(tensor))
    return tensor;
  scale *= product.coefficient;
  return product.tensors[0];
}

const BatchMatMul* plain_product(const Node* node) {
  const auto* product = node != nullptr ? node->layer.get_if<BatchMatMul>() : nullptr;
  const bool plain =
      product != nullptr && !product->transpose_a && !product->adjoint_a && !product->adjoint_b;
  return plain ? product : nullptr;
}

// An Attention layer is invalid unless its inputs agree and its mask fits its scores. So what is
// not known can be assumed: a shape that proves it wrong is simplified by itself.

bool same_leading_axes(const Shape& a, const Shape& b) {
  const auto leading = [](const Shape& shape) {
    return Shape(shape.extents().first(shape.rank() - 2));
  };
  return leading(a).is_compatible_with(leading(b));
}

Replacement attention(Rewriter& graph, TensorId scores, TensorId mask, TensorId value,
                      bool zeroes_nan) {
  double scale = 1;
  float softcap = 0;
  scores = unscaled(graph, scores, scale);
  if (const Node* cap = graph.solely_made_by<Activation>(scores)) {
    // The factor outside the tanh stays in the scale, since the layer divides by it again.
    softcap = std::abs(static_cast<float>(scale));
    if (cap->layer.as<Activation>().function != ActivationFunction::Tanh || !std::isnormal(softcap))
      return std::nullopt;
    scores = unscaled(graph, cap->inputs[0], scale);
  }
  const Node* node = graph.solely_made_by<BatchMatMul>(scores);
  const BatchMatMul* product = plain_product(node);
  if (product == nullptr) return std::nullopt;
  const TensorId query = unscaled(graph, node->inputs[0], scale);
  TensorId key = unscaled(graph, node->inputs[1], scale);
  const Shape shape = graph.info(query).shape;
  if (!same_leading_axes(shape, graph.info(key).shape) ||
      !same_leading_axes(shape, graph.info(value).shape) ||
      !std::isfinite(static_cast<float>(scale))) {
    return std::nullopt;
  }
  if (!product->transpose_b) key = move_axis(graph[key], -1, -2).id();
  const Attention layer{
      .scale = static_cast<float>(scale), .softcap = softcap, .zeroes_nan = zeroes_nan};
  return replaced_by(add_layer(layer, {graph[query], graph[key], graph[value], graph[mask]}));
}

/// `weights` is a softmax whose output multiplies `value`.
Replacement weighted_by(Rewriter& graph, const Node& weights, TensorId value, bool zeroes_nan) {
  const auto& softmax = weights.layer.as<Softmax>();
  const TensorId scores = weights.inputs[0];
  const size_t rank = graph.rank(scores);
  if (softmax.beta != 1 || resolve_axis(softmax.axis, rank) != rank - 1) return std::nullopt;

  const std::optional<Pair> sum = graph.operands(scores, BinaryOperation::Add);
  if (!sum || graph.readers(scores) != 1)
    return attention(graph, scores, kAbsent, value, zeroes_nan);
  for (const auto& [unmasked, mask] : {*sum, Pair(sum->second, sum->first)}) {
    if (!graph.may_be_alike(unmasked, scores)) continue;
    if (Replacement found = attention(graph, unmasked, mask, value, zeroes_nan)) return found;
  }
  return std::nullopt;
}

/// Whether all that the layer does to an axis of extent 1 is to stretch it.
bool stretches(const Layer& layer) {
  const auto* deferred = layer.get_if<Deferred>();
  return layer.is<BroadcastTo>() || layer.is<Tile>() ||
         (deferred != nullptr && deferred->name == "Expand");
}

/// The heads of which `tensor` holds each several times in a row; or else `tensor` itself.
/// Exporters go from [..., G, K, D] by [..., G, 1, K, D] and [..., G, R, K, D] to [..., G * R, K,
/// D].
TensorId unrepeated(Rewriter& graph, TensorId tensor) {
  const Node* merge = graph.reshaped_by(tensor);
  const Node* stretch = merge != nullptr ? graph.producer(merge->inputs[0]) : nullptr;
  if (stretch == nullptr || !stretches(stretch->layer)) return tensor;
  const Node* split = graph.reshaped_by(stretch->inputs[0]);
  if (split == nullptr || graph.rank(tensor) < 3) return tensor;
  const TensorId source = split->inputs[0];
  if (graph.rank(source) != graph.rank(tensor)) return tensor;
  Dims dims = graph.dims(source);
  const Dim groups = dims.end()[-3];
  const Dim heads = graph.dims(tensor).end()[-3];
  if (!groups.is_number() || !heads.is_number() || groups == 0 || heads == 0) return tensor;

  Dims spread = dims;
  spread.insert(spread.end() - 2, 1);
  if (graph.dims(stretch->inputs[0]) != spread) return tensor;
  spread.end()[-3] = heads.number() / groups.number();
  dims.end()[-3] = heads;
  // The length of a cache is often worked out afresh for the stretching, and so has another name.
  const bool repeats = graph.info(stretch->outputs[0]).shape == shape_of(spread) &&
                       heads.number() % groups.number() == 0 && graph.assume_dims(tensor, dims);
  return repeats ? source : tensor;
}

/// Lets the heads of an `Attention` layer share keys and values, in place of reading copies.
Replacement group_heads(Rewriter& graph, const Node& node) {
  Attention layer = node.layer.as<Attention>();
  double scale = layer.scale;
  std::vector<TensorId> inputs = node.inputs;
  inputs[1] = unrepeated(graph, unscaled(graph, inputs[1], scale));
  inputs[2] = unrepeated(graph, inputs[2]);
  layer.scale = static_cast<float>(scale);
  if (inputs[2] == node.inputs[2] || !std::isfinite(layer.scale) ||
      graph[inputs[1]].dim(-3) != graph[inputs[2]].dim(-3))
    return std::nullopt;
  return graph.rebuild(node, layer, std::move(inputs));
}

/// The softmax under `isnan(softmax) ? 0 : softmax`, PyTorch's guard for rows that are all masked.
const Node* guarded_softmax(const Rewriter& graph, TensorId tensor) {
  const Node* select = graph.solely_made_by<Select>(tensor);
  const Node* test =
      select != nullptr ? graph.solely_made_by<Comparison>(select->inputs[0]) : nullptr;
  if (test == nullptr) return nullptr;
  const TensorId weights = select->inputs[2];
  const bool guards = test->layer.as<Comparison>().operation == ComparisonOperation::NotEqual &&
                      test->inputs == std::vector{weights, weights} &&
                      graph.scalar(select->inputs[1]) == 0.0 && graph.readers(weights) == 3 &&
                      graph.dims(weights) == graph.dims(tensor);
  return guards ? graph.made_by<Softmax>(weights) : nullptr;
}

bool same_last_two(const Dims& a, const Dims& b) {
  return a.size() >= 2 && b.size() >= 2 && std::equal(a.end() - 2, a.end(), b.end() - 2);
}

/// PyTorch transposes a stack of matrices by merging its leading axes, and splitting them again.
/// With the transpose last, the two reshapes meet.
Replacement unmerged_transpose(Rewriter& graph, const Node& split) {
  const Node* swap = graph.solely_made_by<Transpose>(split.inputs[0]);
  if (swap == nullptr || graph.reshaped_by(swap->inputs[0]) == nullptr) return std::nullopt;
  const TensorId merged = swap->inputs[0];
  Dims dims = graph.dims(split.outputs[0]);
  if (!same_last_two(dims, graph.dims(split.inputs[0])) ||
      permutation_of(swap->layer) != swap_last_two(graph.rank(merged)) ||
      graph.info(merged).quantization.is_per_axis() ||
      !graph.can_reshape(merged, split.outputs[0])) {
    return std::nullopt;
  }
  std::swap(dims.end()[-1], dims.end()[-2]);
  return replaced_by(move_axis(reshape_as(graph[merged], dims), -1, -2));
}

}  // namespace

Replacement recognize_attention(Rewriter& graph, const Node& node) {
  if (node.layer.is<Attention>()) return group_heads(graph, node);
  if (is_reshape(node.layer)) return unmerged_transpose(graph, node);
  const BatchMatMul* product = plain_product(&node);
  if (product == nullptr || product->transpose_b || !graph.is_float32(node.outputs[0]))
    return std::nullopt;
  const TensorId value = node.inputs[1];
  if (const Node* weights = graph.solely_made_by<Softmax>(node.inputs[0])) {
    return weighted_by(graph, *weights, value, false);
  }
  const Node* guarded = guarded_softmax(graph, node.inputs[0]);
  return guarded != nullptr ? weighted_by(graph, *guarded, value, true) : std::nullopt;
}

}  // namespace lamina
