#include <cmath>
#include <numbers>

#include "rewrite/passes/factors.h"
#include "rewrite/passes/passes.h"

namespace lamina {
namespace {

using Function = ActivationFunction;

/// The node that applies `function` to give `tensor`, or null.
const Node* activation(const Rewriter& graph, TensorId tensor, Function function) {
  const Node* node = graph.made_by<Activation>(tensor);
  return node != nullptr && node->layer.as<Activation>().function == function ? node : nullptr;
}

/// 0.044715 * x^3.
bool is_cubic_term(const Rewriter& graph, TensorId term, TensorId x) {
  const Product product = factors(graph, term);
  int power = 0;
  for (const TensorId factor : product.tensors) {
    const std::optional<Pair> raised = graph.operands(factor, BinaryOperation::Power);
    if (factor == x) {
      power += 1;
    } else if (graph.operand(factor, UnaryOperation::Square) == x) {
      power += 2;
    } else if (raised && raised->first == x && graph.scalar(raised->second) == 3.0) {
      power += 3;
    } else {
      return false;
    }
  }
  return power == 3 && is_close(product.coefficient, 0.044715);
}

/// sqrt(2 / pi) * (x + 0.044715 * x^3).
bool is_gelu_tanh_argument(const Rewriter& graph, TensorId argument, TensorId x) {
  const Product product = factors(graph, argument);
  if (product.tensors.size() != 1 ||
      !is_close(product.coefficient, std::sqrt(2 / std::numbers::pi))) {
    return false;
  }
  const std::optional<Pair> sum = graph.operands(product.tensors[0], BinaryOperation::Add);
  return sum && ((sum->first == x && is_cubic_term(graph, sum->second, x)) ||
                 (sum->second == x && is_cubic_term(graph, sum->first, x)));
}

/// The function that `coefficient * x * gate` is of x.
std::optional<Function> gated_function(const Rewriter& graph, double coefficient, TensorId x,
                                       TensorId gate) {
  if (const Node* sigmoid = activation(graph, gate, Function::Sigmoid)) {
    if (coefficient == 1 && sigmoid->inputs[0] == x) return Function::Swish;
  }
  if (const Node* node = activation(graph, gate, Function::HardSigmoid)) {
    const auto& ramp = node->layer.as<Activation>();
    if (coefficient == 1 && node->inputs[0] == x && is_close(ramp.a, 1.0 / 6) && ramp.b == 0.5F) {
      return Function::HardSwish;
    }
  }
  if (const Node* node = activation(graph, gate, Function::Clamp)) {
    const auto& clamp = node->layer.as<Activation>();
    if (is_close(coefficient, 1.0 / 6) && clamp.a == 0 && clamp.b == 6 &&
        other_addend(graph, node->inputs[0], 3) == x) {
      return Function::HardSwish;
    }
  }
  const TensorId curve = coefficient == 0.5 ? other_addend(graph, gate, 1) : kAbsent;
  const TensorId scaled = graph.operand(curve, UnaryOperation::Erf);
  if (scaled != kAbsent && factors(graph, scaled).is(1 / std::numbers::sqrt2, x))
    return Function::Gelu;
  const Node* tanh = activation(graph, curve, Function::Tanh);
  if (tanh != nullptr && is_gelu_tanh_argument(graph, tanh->inputs[0], x))
    return Function::GeluTanh;
  return std::nullopt;
}

}  // namespace

Replacement recognize_activation(Rewriter& graph, const Node& node) {
  if (!node.layer.is<ElementwiseBinary>() || !graph.is_float32(node.outputs[0]))
    return std::nullopt;
  const Product product = factors(graph, node);
  if (product.tensors.size() != 2) return std::nullopt;
  for (size_t index = 0; index < 2; ++index) {
    const TensorId x = product.tensors[index];
    const TensorId gate = product.tensors[1 - index];
    if (graph.dims(x) != graph.dims(node.outputs[0])) continue;
    if (const std::optional<Function> function =
            gated_function(graph, product.coefficient, x, gate)) {
      return replaced_by(activate(*function, graph[x]));
    }
  }
  return std::nullopt;
}

}  // namespace lamina
