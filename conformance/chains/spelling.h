#pragma once

// Arithmetic as exporters vary it.

#include <utility>
#include <vector>

#include "conformance/cases/draft.h"
#include "lamina/layers/elementwise.h"

namespace lamina::conformance {

/// Now and then the result is an output too.
inline TensorId apply(Draft& draft, const Layer& layer, const std::vector<TensorId>& inputs) {
  const TensorId result = draft.compute(layer, inputs);
  if (draft.one_in(40)) draft.expose(result);
  return result;
}

/// Sums and products come in either order.
inline TensorId binary(Draft& draft, BinaryOperation operation, TensorId a, TensorId b) {
  if ((operation == BinaryOperation::Add || operation == BinaryOperation::Mul) && draft.flip())
    std::swap(a, b);
  return apply(draft, ElementwiseBinary{operation}, {a, b});
}

/// Now and then a near miss.
inline TensorId with_scalar(Draft& draft, BinaryOperation operation, TensorId x, double value) {
  return binary(draft, operation, x, draft.scalar(draft.one_in(24) ? value * 1.01 : value));
}

inline TensorId divided(Draft& draft, TensorId x, double divisor) {
  return draft.flip() ? with_scalar(draft, BinaryOperation::Div, x, divisor)
                      : with_scalar(draft, BinaryOperation::Mul, x, 1 / divisor);
}

}  // namespace lamina::conformance
