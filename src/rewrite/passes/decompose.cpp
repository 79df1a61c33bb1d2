#include "rewrite/passes/decompose.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "lamina/layers/attention.h"
#include "lamina/layers/matrix.h"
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
  Value scores = matmul(graph[node.inputs[0]], graph[node.inputs[1]], true);
  scores = scores * node.layer.as<Attention>().scale;
  if (const Value mask = graph[input_of(node, 3)]; mask.is_present()) scores = scores + mask;
  return matmul(add_layer(Softmax{}, {scores}), graph[node.inputs[2]]);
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
    Decomposition{Stack::layer_type, stack_by_joining, false},
};

const Decomposition* find_decomposition(const Layer& layer) {
  for (const Decomposition& decomposition : kDecompositions) {
    if (&decomposition.layer() == &layer.type()) return &decomposition;
  }
  return nullptr;
}

}  // namespace

bool is_composite(const Layer& layer) { return find_decomposition(layer) != nullptr; }

Replacement decompose(Rewriter& graph, const Node& node) {
  const Decomposition* decomposition = find_decomposition(node.layer);
  if (decomposition == nullptr) return std::nullopt;
  const auto fits = [&](TensorId input) { return input == kAbsent || graph.is_float32(input); };
  if (decomposition->float32_only && !std::ranges::all_of(node.inputs, fits)) return std::nullopt;
  const Value output = decomposition->apply(graph, node);
  return output.is_present() ? replaced_by(output) : std::nullopt;
}

}  // namespace lamina
