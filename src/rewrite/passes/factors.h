#pragma once

// Exporters spell one formula with its factors in any order, so patterns match on products.

#include <vector>

#include "rewrite/passes/rewriter.h"

namespace lamina {

/// A product of tensors and a number.
struct Product {
  std::vector<TensorId> tensors;
  double coefficient = 1;

  /// Whether it is `value` times `tensor`, to the digits that exporters write.
  bool is(double value, TensorId tensor) const;
};

bool is_close(double found, double expected);

/// Takes apart multiplications, and divisions by a number, whose results nothing else reads.
Product factors(const Rewriter& graph, TensorId tensor);
/// The same for a node that the sweep is at; no tensors if it is not such a product.
Product factors(const Rewriter& graph, const Node& node);

/// The `x` in `x + addend`, either way round; or `kAbsent`.
TensorId other_addend(const Rewriter& graph, TensorId sum, double addend);

}  // namespace lamina
