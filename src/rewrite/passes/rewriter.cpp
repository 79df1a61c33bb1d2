#include "rewrite/passes/rewriter.h"

#include "graph/nodes.h"
#include "lamina/layers/movement.h"

namespace lamina {

std::optional<double> Builder::scalar(TensorId tensor) const {
  if (!is_constant(tensor)) return std::nullopt;
  const TensorInfo& info = graph_.info(tensor);
  if (!is_float(info.type) || info.elements() != 1) return std::nullopt;
  return graph_.constant(tensor).value().to_reals()[0];
}

TensorId Builder::add(Layer layer, std::vector<TensorId> inputs, LayerOptions options) {
  return graph_.add(std::move(layer), std::move(inputs), std::move(options));
}

std::vector<TensorId> Builder::rebuild(const Node& node, Layer layer,
                                       std::vector<TensorId> inputs) {
  return graph_.add_multi(std::move(layer), std::move(inputs),
                          {node.name, stated_quantization(graph_, node)});
}

TensorId Builder::number(double value, TensorId like) {
  return graph_.add_constant(Tensor::of<double>({}, {value}).converted(info(like).type));
}

TensorId Builder::binary(BinaryOperation operation, TensorId a, TensorId b) {
  return add(ElementwiseBinary{operation}, {a, b});
}

TensorId Builder::unary(UnaryOperation operation, TensorId input) {
  return add(ElementwiseUnary{operation}, {input});
}

TensorId Builder::reshape(TensorId input, const Shape& shape) {
  if (this->shape(input) == shape) return input;
  return add(Reshape{{shape.begin(), shape.end()}}, {input});
}

TensorId Builder::transpose(TensorId input, const Permutation& permutation) {
  return is_identity(permutation) ? input : add(Transpose{permutation}, {input});
}

const Node* Rewriter::producer(TensorId tensor) const {
  // Each merge hands on the names of all before it, so an endless run would take quadratic time.
  constexpr size_t kMostAbsorbed = 32;
  const Node* node = editor_.producer(tensor);
  return node != nullptr && node->absorbed.size() < kMostAbsorbed ? node : nullptr;
}

std::optional<Pair> Rewriter::operands(TensorId tensor, BinaryOperation operation) const {
  const Node* node = producer(tensor);
  return node != nullptr ? operands_of(*node, operation) : std::nullopt;
}

TensorId Rewriter::operand(TensorId tensor, UnaryOperation operation) const {
  const Node* node = made_by<ElementwiseUnary>(tensor);
  const bool matches = node != nullptr && node->layer.as<ElementwiseUnary>().operation == operation;
  return matches ? node->inputs[0] : kAbsent;
}

std::optional<ChannelAxes> channel_axes(const Graph& graph, const Node& node) {
  const auto axes = node.layer.type().channel_axes;
  return axes != nullptr ? axes(graph.operation(node)) : std::nullopt;
}

std::optional<Pair> operands_of(const Node& node, BinaryOperation operation) {
  const auto* binary = node.layer.get_if<ElementwiseBinary>();
  if (binary == nullptr || binary->operation != operation) return std::nullopt;
  return Pair{node.inputs[0], node.inputs[1]};
}

}  // namespace lamina
