#include <algorithm>
#include <cmath>

#include "lamina/layers/normalization.h"
#include "lamina/layers/reduction.h"
#include "layers/extents.h"
#include "rewrite/passes/passes.h"

namespace lamina {
namespace {

struct TrailingMean {
  TensorId input;
  /// It is over this axis and all later ones, which it keeps.
  size_t axis;

  bool operator==(const TrailingMean&) const = default;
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

/// The `x` in one over the root of `x`; or `kAbsent`.
TensorId under_inverse_root(const Rewriter& graph, TensorId tensor) {
  if (const std::optional<Pair> power = graph.operands(tensor, BinaryOperation::Power))
    return graph.scalar(power->second) == -0.5 ? power->first : kAbsent;
  if (const std::optional<Pair> ratio = graph.operands(tensor, BinaryOperation::Div)) {
    return graph.scalar(ratio->first) == 1.0 ? graph.operand(ratio->second, UnaryOperation::Sqrt)
                                             : kAbsent;
  }
  const TensorId root = graph.operand(tensor, UnaryOperation::Reciprocal);
  return root != kAbsent ? graph.operand(root, UnaryOperation::Sqrt)
                         : graph.operand(tensor, UnaryOperation::Rsqrt);
}

/// `node` divides `x` by the root of `sum`, which may be a mean of squares plus epsilon.
Replacement over_root_mean_square(Rewriter& graph, const Node& node, TensorId x, TensorId sum) {
  std::optional<Pair> terms = graph.operands(sum, BinaryOperation::Add);
  if (!terms) return std::nullopt;
  if (graph.is_constant(terms->first)) std::swap(terms->first, terms->second);
  const std::optional<double> epsilon = graph.scalar(terms->second);
  const std::optional<TrailingMean> power = trailing_mean(graph, terms->first);
  if (!epsilon || !std::isfinite(*epsilon) || *epsilon < 0 || !power ||
      graph.rank(node.outputs[0]) != graph.rank(x)) {
    return std::nullopt;
  }
  const TensorId squared = squared_operand(graph, power->input);
  const auto axis = static_cast<int32_t>(power->axis);
  // Some exporters subtract the mean twice, once for the variance and once for the result.
  const std::optional<TrailingMean> mean = centring(graph, x);
  if (mean && mean->axis == power->axis && centring(graph, squared) == mean) {
    return replaced_by(
        add_layer(LayerNormalization{static_cast<float>(*epsilon), axis}, {graph[mean->input]}));
  }
  if (squared != x) return std::nullopt;
  return replaced_by(add_layer(RmsNormalization{static_cast<float>(*epsilon), axis}, {graph[x]}));
}

/// Takes a constant factor in as gamma (slot 1), or a constant term as beta (slot 2).
template <class Normaliser>
Replacement absorb_parameter(Rewriter& graph, Pair operands, size_t slot) {
  if (graph.is_constant(operands.first)) std::swap(operands.first, operands.second);
  const auto [normalized, parameter] = operands;
  const Node* node = graph.solely_made_by<Normaliser>(normalized);
  if (node == nullptr || !graph.is_constant(parameter) || input_of(*node, slot) != kAbsent ||
      input_of(*node, 2) != kAbsent) {
    return std::nullopt;
  }
  const Shape shape = graph.info(normalized).shape;
  const Shape wanted(
      shape.extents().subspan(resolve_axis(node->layer.as<Normaliser>().axis, shape.rank())));
  const Shape given = graph.shape(parameter);
  if (given.rank() > shape.rank() || given.rank() < wanted.rank() ||
      given.elements() != wanted.elements() ||
      !std::ranges::equal(given.extents().last(wanted.rank()), wanted)) {
    return std::nullopt;
  }
  std::vector<TensorId> inputs = node->inputs;
  inputs.resize(std::max(inputs.size(), slot + 1), kAbsent);
  inputs[slot] = reshape(graph[parameter], {wanted.begin(), wanted.end()}).id();
  return graph.rebuild(*node, node->layer, std::move(inputs));
}

}  // namespace

Replacement recognize_normalization(Rewriter& graph, const Node& node) {
  if (!node.layer.is<ElementwiseBinary>() || !graph.is_float32(node.outputs[0]))
    return std::nullopt;
  if (const std::optional<Pair> ratio = operands_of(node, BinaryOperation::Div)) {
    return over_root_mean_square(graph, node, ratio->first,
                                 graph.operand(ratio->second, UnaryOperation::Sqrt));
  }
  if (const std::optional<Pair> product = operands_of(node, BinaryOperation::Mul)) {
    for (const auto& [x, factor] : {*product, Pair(product->second, product->first)}) {
      if (Replacement found =
              over_root_mean_square(graph, node, x, under_inverse_root(graph, factor)))
        return found;
    }
    if (Replacement found = absorb_parameter<RmsNormalization>(graph, *product, 1)) return found;
    return absorb_parameter<LayerNormalization>(graph, *product, 1);
  }
  const std::optional<Pair> sum = operands_of(node, BinaryOperation::Add);
  return sum ? absorb_parameter<LayerNormalization>(graph, *sum, 2) : std::nullopt;
}

}  // namespace lamina
