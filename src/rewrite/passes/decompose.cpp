#include "rewrite/passes/decompose.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "graph/attention_pieces.h"
#include "lamina/layers/movement.h"
#include "lamina/layers/normalization.h"

namespace lamina {
namespace {

using Function = ActivationFunction;

/// x / 2 * (1 + curve).
Value half_gated(Value x, Value curve) { return (x * 0.5) * (curve + 1); }

Value activation(Rewriter& graph, const Node& node) {
  const Value x = graph[node.inputs[0]];
  switch (node.layer.as<Activation>().function) {
    case Function::Swish:
      return x * activate(Function::Sigmoid, x);
    case Function::HardSwish:
      return x * (activate(Function::Clamp, x + 3, 0, 6) * (1.0 / 6));
    case Function::Gelu:
      return half_gated(x, unary(UnaryOperation::Erf, x * (1 / std::numbers::sqrt2)));
    case Function::GeluTanh: {
      const Value cubic = x * ((x * x * 0.044715) + 1);
      return half_gated(x, activate(Function::Tanh, cubic * std::sqrt(2 / std::numbers::pi)));
    }
    default:
      return {};
  }
}

Value layer_normalization(Rewriter& graph, const Node& node) {
  const auto& layer = node.layer.as<LayerNormalization>();
  const Value x = graph[node.inputs[0]];
  const Integers axes = axis_range(x.axis(layer.axis), x.rank());
  const Value centred = x - reduce(ReduceOperation::Mean, x, axes, true);
  const Value variance = reduce(ReduceOperation::Mean, centred * centred, axes, true);
  Value result = centred * unary(UnaryOperation::Rsqrt, variance + layer.epsilon);
  if (const Value gamma = graph[input_of(node, 1)]; gamma.is_present()) result = result * gamma;
  if (const Value beta = graph[input_of(node, 2)]; beta.is_present()) result = result + beta;
  return result;
}

Value rms_normalization(Rewriter& graph, const Node& node) {
  const auto& layer = node.layer.as<RmsNormalization>();
  const Value x = graph[node.inputs[0]];
  const Value power =
      reduce(ReduceOperation::Mean, x * x, axis_range(x.axis(layer.axis), x.rank()), true);
  const Value result = x * unary(UnaryOperation::Rsqrt, power + layer.epsilon);
  const Value gamma = graph[input_of(node, 1)];
  return gamma.is_present() ? result * gamma : result;
}

Value batch_normalization(Rewriter& graph, const Node& node) {
  const auto& layer = node.layer.as<BatchNormalization>();
  const auto input = [&](size_t slot) { return graph[node.inputs[slot]]; };
  const Value scale = input(4) / unary(UnaryOperation::Sqrt, input(2) + layer.epsilon);
  const Value shift = input(3) - (input(1) * scale);
  const int64_t axis = layer.layout == Layout::ChannelsFirst ? 1 : -1;
  const int64_t rank = input(0).rank();
  return (input(0) * along(scale, axis, rank)) + along(shift, axis, rank);
}

Value attention(Rewriter& graph, const Node& node) {
  return attend_in_pieces(node.layer.as<Attention>(), values_of(graph.graph(), node.inputs)).output;
}

Value rotary_embedding(Rewriter& graph, const Node& node) {
  const auto& layer = node.layer.as<RotaryEmbedding>();
  const Value x = graph[node.inputs[0]];
  const Value positions = graph[input_of(node, 3)];
  const int64_t width = x.extent(-1);
  const int64_t depth = layer.depth > 0 ? layer.depth : width;
  const int64_t pairs = depth / 2;
  // The first or the second element of each pair, from a tensor that has either both or one.
  const auto side = [&](Value both, int64_t which) {
    if (both.extent(-1) != depth) return layer.interleaved ? unsqueeze(both, -1) : both;
    if (!layer.interleaved) return slice(both, -1, which * pairs, pairs);
    const Integers rows = part(both.shape(), 0, both.rank() - 1);
    return slice(reshape(both, joined(rows, {pairs, 2})), -1, which, 1);
  };
  const auto angles = [&](size_t slot) {
    const Value table = graph[node.inputs[slot]];
    return positions.is_present() ? gather(table, positions, 0) : table;
  };
  const Value cos = angles(1);
  const Value sin = angles(2);
  const Value turning = slice(x, -1, 0, depth);
  const Value a = side(turning, 0);
  const Value b = side(turning, 1);
  const Value turned = reshape(
      concat({(a * side(cos, 0)) - (b * side(sin, 0)), (b * side(cos, 1)) + (a * side(sin, 1))},
             -1),
      turning.shape());
  return depth < width ? concat({turned, slice(x, -1, depth, width - depth)}, -1) : turned;
}

Value stack_by_joining(Rewriter& graph, const Node& node) {
  const int32_t axis = node.layer.as<Stack>().axis;
  std::vector<TensorId> pieces = node.inputs;
  for (TensorId& input : pieces) input = unsqueeze(graph[input], axis).id();
  return graph[graph.rebuild(node, Concat{axis}, std::move(pieces))[0]];
}

struct Decomposition {
  const LayerType& (*layer)();
  Value (*apply)(Rewriter&, const Node&);
  /// Pieces of a quantised layer would round in between, and those of a float16 one overflow.
  bool float32_only;
};

constexpr std::array kDecompositions = {
    Decomposition{Activation::layer_type, activation, true},
    Decomposition{LayerNormalization::layer_type, layer_normalization, true},
    Decomposition{BatchNormalization::layer_type, batch_normalization, true},
    Decomposition{Attention::layer_type, attention, true},
    Decomposition{RmsNormalization::layer_type, rms_normalization, true},
    Decomposition{RotaryEmbedding::layer_type, rotary_embedding, true},
    Decomposition{Stack::layer_type, stack_by_joining, false},
};

const Decomposition* find_decomposition(const Layer& layer) {
  for (const Decomposition& decomposition : kDecompositions) {
    if (&decomposition.layer() == &layer.type()) return &decomposition;
  }
  return nullptr;
}

}  // namespace

Replacement decompose(Rewriter& graph, const Node& node) {
  const Decomposition* decomposition = find_decomposition(node.layer);
  if (decomposition == nullptr) return std::nullopt;
  if (decomposition->float32_only && !graph.is_float32(node.inputs[0])) return std::nullopt;
  const Value output = decomposition->apply(graph, node);
  return output.is_present() ? replaced_by(output) : std::nullopt;
}

}  // namespace lamina
