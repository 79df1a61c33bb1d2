#include "rewrite/passes/rewriter.h"

#include <algorithm>

#include "graph/dim_names.h"

namespace lamina {

std::optional<double> Rewriter::scalar(TensorId tensor) const {
  if (!is_constant(tensor)) return std::nullopt;
  const TensorInfo& info = graph_.info(tensor);
  if (!is_float(info.type) || info.elements() != 1) return std::nullopt;
  return graph_.constant(tensor).value().to_reals()[0];
}

std::vector<TensorId> Rewriter::rebuild(const Node& node, Layer layer,
                                        std::vector<TensorId> inputs) {
  return graph_.add_multi(std::move(layer), std::move(inputs),
                          {node.name, stated_quantization(graph_, node)});
}

Replacement Rewriter::share(const Node& node, TensorId first) {
  const Node* earlier = editor_.producer(first);
  if (earlier == nullptr ||
      stated_quantization(graph_, *earlier) != stated_quantization(graph_, node))
    return std::nullopt;
  editor_.absorb(first, node);
  return earlier->outputs;
}

const Node* Rewriter::producer(TensorId tensor) const {
  // Each merge hands on the names of all before it, so an endless run would take quadratic time.
  constexpr size_t kMostAbsorbed = 32;
  const Node* node = editor_.producer(tensor);
  return node != nullptr && node->absorbed.size() < kMostAbsorbed ? node : nullptr;
}

std::optional<Node> Rewriter::folded_from(TensorId tensor) {
  if (!is_constant(tensor)) return std::nullopt;
  const std::shared_ptr<const Origin> origin = folder_.origin(graph_.constant(tensor));
  if (!origin->layer) return std::nullopt;
  std::vector<TensorId> inputs;
  for (const ConstantData& input : origin->inputs)
    inputs.push_back(input ? graph_.add_constant(input) : kAbsent);
  return Node{*origin->layer, std::move(inputs), {tensor}, {}};
}

bool Rewriter::can_reshape(TensorId tensor, TensorId like) const {
  const Dims own = dims(tensor);
  return std::ranges::count_if(dims(like), [&](Dim dim) {
           return !dim.is_number() && std::ranges::count(own, dim) == 0 &&
                  !DimNames::of(graph_)->witness(dim);
         }) <= 1;
}

bool Rewriter::assume_dims(TensorId tensor, const Dims& dims) {
  if (this->dims(tensor) == dims) return true;
  DimNames* const names = DimNames::of(graph_);
  if (names == nullptr || !names->may_assume() || info(tensor).shape != shape_of(dims))
    return false;
  names->assume();
  names->equate(tensor, dims);
  // Only a tensor that stays is checked. If nothing else reads it, it is inferred but never run.
  editor_.pin(tensor);
  return true;
}

const Node* Rewriter::reshaped_by(TensorId tensor) const {
  const Node* node = producer(tensor);
  return node != nullptr && is_reshape(node->layer) ? node : nullptr;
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
