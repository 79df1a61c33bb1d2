#include <algorithm>
#include <cmath>

#include "lamina/layers/attention.h"
#include "lamina/layers/matrix.h"
#include "lamina/layers/movement.h"
#include "lamina/layers/normalization.h"
#include "lamina/layers/reduction.h"
#include "layers/extents.h"
#include "rewrite/passes/factors.h"
#include "rewrite/passes/passes.h"

namespace lamina {
namespace {

struct TrailingMean {
  TensorId input;
  /// It is over this axis and all later ones, which it keeps.
  size_t axis;
};

std::optional<TrailingMean> trailing_mean(const Rewriter& graph, TensorId tensor) {
  const Node* node = graph.made_by<Reduce>(tensor);
  if (node == nullptr) return std::nullopt;
  const auto& reduce = node->layer.as<Reduce>();
  if (reduce.operation != ReduceOperation::Mean || !reduce.keep_dims || reduce.axes.empty())
    return std::nullopt;
  const size_t rank = graph.rank(tensor);
  uint32_t reduced = 0;
  size_t first = rank;
  for (const int64_t axis : reduce.axes) {
    reduced |= 1U << resolve_axis(axis, rank);
    first = std::min(first, resolve_axis(axis, rank));
  }
  if (reduced != (1U << rank) - (1U << first)) return std::nullopt;
  return TrailingMean{node->inputs[0], first};
}

/// Of `x - mean(x)`.
std::optional<TrailingMean> centring(const Rewriter& graph, TensorId tensor) {
  const std::optional<Pair> difference = graph.operands(tensor, BinaryOperation::Sub);
  if (!difference) return std::nullopt;
  const std::optional<TrailingMean> mean = trailing_mean(graph, difference->second);
  return mean && mean->input == difference->first ? mean : std::nullopt;
}

TensorId squared_operand(const Rewriter& graph, TensorId tensor) {
  const std::optional<Pair> product = graph.operands(tensor, BinaryOperation::Mul);
  return product && product->first == product->second
             ? product->first
             : graph.operand(tensor, UnaryOperation::Square);
}

/// `centred` over the root of `sum`, which is its variance plus epsilon.
Replacement standardisation(Rewriter& graph, TensorId centred, TensorId sum) {
  const std::optional<TrailingMean> mean = centring(graph, centred);
  std::optional<Pair> terms = graph.operands(sum, BinaryOperation::Add);
  if (!mean || !terms) return std::nullopt;
  if (graph.is_constant(terms->first)) std::swap(terms->first, terms->second);
  const std::optional<double> epsilon = graph.scalar(terms->second);
  const std::optional<TrailingMean> variance = trailing_mean(graph, terms->first);
  if (!epsilon || !std::isfinite(*epsilon) || *epsilon < 0 || !variance ||
      variance->axis != mean->axis || graph.rank(sum) != graph.rank(centred)) {
    return std::nullopt;
  }
  const std::optional<TrailingMean> squared =
      centring(graph, squared_operand(graph, variance->input));
  if (!squared || squared->input != mean->input || squared->axis != mean->axis) return std::nullopt;
  const LayerNormalization layer{static_cast<float>(*epsilon), static_cast<int32_t>(mean->axis)};
  return replaced_by(add_layer(layer, {graph[mean->input]}));
}

/// Takes a constant factor in as gamma (slot 1), or a constant term as beta (slot 2).
Replacement absorb_parameter(Rewriter& graph, Pair operands, size_t slot) {
  if (graph.is_constant(operands.first)) std::swap(operands.first, operands.second);
  const auto [normalized, parameter] = operands;
  const Node* node = graph.solely_made_by<LayerNormalization>(normalized);
  if (node == nullptr || !graph.is_constant(parameter) || input_of(*node, slot) != kAbsent ||
      input_of(*node, 2) != kAbsent) {
    return std::nullopt;
  }
  const Shape shape = graph.info(normalized).shape;
  const Shape wanted(shape.extents().subspan(
      resolve_axis(node->layer.as<LayerNormalization>().axis, shape.rank())));
  const Shape given = graph.shape(parameter);
  if (given.rank() > shape.rank() || given.rank() < wanted.rank() ||
      given.elements() != wanted.elements() ||
      !std::ranges::equal(given.extents().last(wanted.rank()), wanted)) {
    return std::nullopt;
  }
  std::vector<TensorId> inputs = node->inputs;
  inputs.resize(3, kAbsent);
  inputs[slot] = reshape(graph[parameter], {wanted.begin(), wanted.end()}).id();
  return graph.rebuild(*node, node->layer, std::move(inputs));
}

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

Replacement attention(Rewriter& graph, TensorId scores, TensorId mask, TensorId value) {
  double scale = 1;
  const Node* node = graph.solely_made_by<BatchMatMul>(unscaled(graph, scores, scale));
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
  const Attention layer{static_cast<float>(scale)};
  return replaced_by(add_layer(layer, {graph[query], graph[key], graph[value], graph[mask]}));
}

/// `weights` is a softmax whose output multiplies `value`.
Replacement weighted_by(Rewriter& graph, const Node& weights, TensorId value) {
  const auto& softmax = weights.layer.as<Softmax>();
  const TensorId scores = weights.inputs[0];
  const size_t rank = graph.rank(scores);
  if (softmax.beta != 1 || resolve_axis(softmax.axis, rank) != rank - 1) return std::nullopt;

  const std::optional<Pair> sum = graph.operands(scores, BinaryOperation::Add);
  if (!sum || graph.readers(scores) != 1) return attention(graph, scores, kAbsent, value);
  for (const auto& [unmasked, mask] : {*sum, Pair(sum->second, sum->first)}) {
    if (!graph.may_be_alike(unmasked, scores)) continue;
    if (Replacement found = attention(graph, unmasked, mask, value)) return found;
  }
  return std::nullopt;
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

/// The same guard on the smaller `output`. It gives zero weights times `value`, which is NaN only
/// where the values are not finite.
Value guard_output(Value output, Value value) {
  const Value unweighted = reduce(ReduceOperation::Sum, value * 0, {-2}, true);
  return where(not_equal(output, output), unweighted, output);
}

bool same_last_two(const Dims& a, const Dims& b) {
  return a.size() >= 2 && b.size() >= 2 && std::equal(a.end() - 2, a.end(), b.end() - 2);
}

/// PyTorch transposes a stack of matrices by merging its leading axes, and splitting them again.
Replacement unmerged_transpose(Rewriter& graph, const Node& split) {
  const Node* swap = graph.solely_made_by<Transpose>(split.inputs[0]);
  const Node* merge = swap != nullptr ? graph.reshaped_by(swap->inputs[0]) : nullptr;
  if (merge == nullptr) return std::nullopt;
  const Dims merged = graph.dims(merge->outputs[0]);
  if (!same_last_two(graph.dims(merge->inputs[0]), merged) ||
      permutation_of(swap->layer) != swap_last_two(merged.size())) {
    return std::nullopt;
  }
  const Value swapped = move_axis(graph[merge->inputs[0]], -1, -2);
  return replaced_by(reshape_as(swapped, graph.dims(split.outputs[0])));
}

}  // namespace

Replacement recognize_layer_normalization(Rewriter& graph, const Node& node) {
  if (!node.layer.is<ElementwiseBinary>() || !graph.is_float32(node.outputs[0]))
    return std::nullopt;
  if (const std::optional<Pair> ratio = operands_of(node, BinaryOperation::Div)) {
    return standardisation(graph, ratio->first, graph.operand(ratio->second, UnaryOperation::Sqrt));
  }
  if (const std::optional<Pair> product = operands_of(node, BinaryOperation::Mul)) {
    for (const auto& [centred, factor] : {*product, Pair(product->second, product->first)}) {
      if (Replacement found =
              standardisation(graph, centred, graph.operand(factor, UnaryOperation::Rsqrt))) {
        return found;
      }
    }
    return absorb_parameter(graph, *product, 1);
  }
  const std::optional<Pair> sum = operands_of(node, BinaryOperation::Add);
  return sum ? absorb_parameter(graph, *sum, 2) : std::nullopt;
}

Replacement recognize_attention(Rewriter& graph, const Node& node) {
  if (is_reshape(node.layer)) return unmerged_transpose(graph, node);
  const BatchMatMul* product = plain_product(&node);
  if (product == nullptr || product->transpose_b || !graph.is_float32(node.outputs[0]))
    return std::nullopt;
  const TensorId value = node.inputs[1];
  if (const Node* weights = graph.solely_made_by<Softmax>(node.inputs[0])) {
    return weighted_by(graph, *weights, value);
  }
  const Node* guarded = guarded_softmax(graph, node.inputs[0]);
  const Replacement found = guarded != nullptr ? weighted_by(graph, *guarded, value) : std::nullopt;
  if (!found) return std::nullopt;
  return replaced_by(guard_output(graph[found->front()], graph[value]));
}

}  // namespace lamina
