#include "rewrite/passes/decompose.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "lamina/layers/matrix.h"
#include "lamina/layers/movement.h"
#include "lamina/layers/normalization.h"
#include "lamina/layers/reduction.h"
#include "layers/extents.h"

namespace lamina {
namespace {

using enum BinaryOperation;
using Function = ActivationFunction;

TensorId times(Builder& graph, TensorId x, double factor) {
  return graph.binary(Mul, x, graph.number(factor, x));
}

TensorId plus(Builder& graph, TensorId x, double term) {
  return graph.binary(Add, x, graph.number(term, x));
}

/// x / 2 * (1 + curve).
TensorId half_gated(Builder& graph, TensorId x, TensorId curve) {
  return graph.binary(Mul, times(graph, x, 0.5), plus(graph, curve, 1));
}

TensorId activation(Builder& graph, const Node& node) {
  const TensorId x = node.inputs[0];
  switch (node.layer.as<Activation>().function) {
    case Function::Swish:
      return graph.binary(Mul, x, graph.add(Activation{Function::Sigmoid}, {x}));
    case Function::HardSwish:
      return graph.binary(
          Mul, x,
          times(graph, graph.add(Activation{Function::Clamp, 0, 6}, {plus(graph, x, 3)}), 1.0 / 6));
    case Function::Gelu:
      return half_gated(graph, x,
                        graph.unary(UnaryOperation::Erf, times(graph, x, 1 / std::numbers::sqrt2)));
    case Function::GeluTanh: {
      const TensorId cubic =
          graph.binary(Mul, x, plus(graph, times(graph, graph.binary(Mul, x, x), 0.044715), 1));
      const TensorId argument = times(graph, cubic, std::sqrt(2 / std::numbers::pi));
      return half_gated(graph, x, graph.add(Activation{Function::Tanh}, {argument}));
    }
    default:
      return kAbsent;
  }
}

TensorId layer_normalization(Builder& graph, const Node& node) {
  const auto& layer = node.layer.as<LayerNormalization>();
  const TensorId x = node.inputs[0];
  const size_t rank = graph.shape(x).rank();
  Reduce mean{ReduceOperation::Mean, {}, true};
  for (size_t axis = resolve_axis(layer.axis, rank); axis < rank; ++axis)
    mean.axes.push_back(static_cast<int64_t>(axis));
  const TensorId centred = graph.binary(Sub, x, graph.add(mean, {x}));
  const TensorId variance = graph.add(mean, {graph.binary(Mul, centred, centred)});
  TensorId result = graph.binary(
      Mul, centred, graph.unary(UnaryOperation::Rsqrt, plus(graph, variance, layer.epsilon)));
  if (const TensorId gamma = input_of(node, 1); gamma != kAbsent)
    result = graph.binary(Mul, result, gamma);
  if (const TensorId beta = input_of(node, 2); beta != kAbsent)
    result = graph.binary(Add, result, beta);
  return result;
}

TensorId batch_normalization(Builder& graph, const Node& node) {
  const auto& layer = node.layer.as<BatchNormalization>();
  const TensorId x = node.inputs[0];
  const TensorId deviation =
      graph.unary(UnaryOperation::Sqrt, plus(graph, node.inputs[2], layer.epsilon));
  const TensorId scale = graph.binary(Div, node.inputs[4], deviation);
  const TensorId shift =
      graph.binary(Sub, node.inputs[3], graph.binary(Mul, node.inputs[1], scale));
  Shape spread = graph.shape(scale);
  while (layer.layout == Layout::ChannelsFirst && spread.rank() + 1 < graph.shape(x).rank())
    spread.push_back(1);
  return graph.binary(Add, graph.binary(Mul, x, graph.reshape(scale, spread)),
                      graph.reshape(shift, spread));
}

TensorId attention(Builder& graph, const Node& node) {
  TensorId scores = graph.add(BatchMatMul{.transpose_b = true}, {node.inputs[0], node.inputs[1]});
  scores = times(graph, scores, node.layer.as<Attention>().scale);
  if (const TensorId mask = input_of(node, 3); mask != kAbsent)
    scores = graph.binary(Add, scores, mask);
  return graph.add(BatchMatMul{}, {graph.add(Softmax{}, {scores}), node.inputs[2]});
}

TensorId stack(Builder& graph, const Node& node) {
  Shape piece = graph.shape(node.outputs[0]);
  const int32_t axis = node.layer.as<Stack>().axis;
  piece[resolve_axis(axis, piece.rank())] = 1;
  std::vector<TensorId> pieces = node.inputs;
  for (TensorId& input : pieces) input = graph.reshape(input, piece);
  return graph.rebuild(node, Concat{axis}, std::move(pieces))[0];
}

struct Decomposition {
  const LayerType& (*layer)();
  TensorId (*apply)(Builder&, const Node&);
  /// Pieces of a quantised layer would round in between, and those of a float16 one overflow.
  bool float32_only;
};

constexpr std::array kDecompositions = {
    Decomposition{Activation::layer_type, activation, true},
    Decomposition{LayerNormalization::layer_type, layer_normalization, true},
    Decomposition{BatchNormalization::layer_type, batch_normalization, true},
    Decomposition{Attention::layer_type, attention, true},
    Decomposition{Stack::layer_type, stack, false},
};

const Decomposition* find_decomposition(const Layer& layer) {
  for (const Decomposition& decomposition : kDecompositions) {
    if (&decomposition.layer() == &layer.type()) return &decomposition;
  }
  return nullptr;
}

}  // namespace

bool is_composite(const Layer& layer) { return find_decomposition(layer) != nullptr; }

Replacement decompose(Builder& graph, const Node& node) {
  const Decomposition* decomposition = find_decomposition(node.layer);
  if (decomposition == nullptr) return std::nullopt;
  const auto fits = [&](TensorId input) { return input == kAbsent || graph.is_float32(input); };
  if (decomposition->float32_only && !std::ranges::all_of(node.inputs, fits)) return std::nullopt;
  const TensorId output = decomposition->apply(graph, node);
  if (output == kAbsent) return std::nullopt;
  return {{output}};
}

}  // namespace lamina
