#include "rewrite/passes/factors.h"

#include <cmath>

namespace lamina {
namespace {

void collect(const Rewriter& graph, TensorId tensor, int depth, Product& product);

bool collect_operands(const Rewriter& graph, const Node& node, int depth, Product& product) {
  if (const std::optional<Pair> pair = operands_of(node, BinaryOperation::Mul)) {
    collect(graph, pair->first, depth + 1, product);
    collect(graph, pair->second, depth + 1, product);
    return true;
  }
  const std::optional<Pair> pair = operands_of(node, BinaryOperation::Div);
  const std::optional<double> divisor = pair ? graph.scalar(pair->second) : std::nullopt;
  if (!pair || !divisor) return false;
  collect(graph, pair->first, depth + 1, product);
  product.coefficient /= *divisor;
  return true;
}

void collect(const Rewriter& graph, TensorId tensor, int depth, Product& product) {
  constexpr int kDeepest = 4;
  if (const std::optional<double> value = graph.scalar(tensor)) {
    product.coefficient *= *value;
    return;
  }
  const Node* node =
      graph.readers(tensor) == 1 && depth < kDeepest ? graph.producer(tensor) : nullptr;
  if (node == nullptr || !collect_operands(graph, *node, depth, product))
    product.tensors.push_back(tensor);
}

}  // namespace

bool is_close(double found, double expected) {
  return std::abs(found - expected) <= 0x1p-22 * std::abs(expected);
}

bool Product::is(double value, TensorId tensor) const {
  return tensors.size() == 1 && tensors[0] == tensor && is_close(coefficient, value);
}

Product factors(const Rewriter& graph, TensorId tensor) {
  Product product;
  collect(graph, tensor, 0, product);
  return product;
}

Product factors(const Rewriter& graph, const Node& node) {
  Product product;
  collect_operands(graph, node, 0, product);
  return product;
}

TensorId other_addend(const Rewriter& graph, TensorId sum, double addend) {
  const std::optional<Pair> pair = graph.operands(sum, BinaryOperation::Add);
  if (!pair) return kAbsent;
  if (graph.scalar(pair->second) == addend) return pair->first;
  return graph.scalar(pair->first) == addend ? pair->second : kAbsent;
}

}  // namespace lamina
