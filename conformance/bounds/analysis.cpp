#include "conformance/bounds/analysis.h"

#include <algorithm>

#include "conformance/cases/evaluate.h"

namespace lamina::conformance {

Reals Analysis::apply(const Layer& layer, const std::vector<Reals>& values) const {
  std::vector<Tensor> tensors(inputs.begin(), inputs.end());
  for (size_t i = 0; i < tensors.size(); ++i) {
    if (tensors[i] && (is_float(tensors[i].type()) || tensors[i].info().is_quantized())) {
      tensors[i] = as_tensor(tensors[i].shape(), values[i]);
    }
  }
  return evaluate(layer, tensors)[slot].to_reals();
}

bool Analysis::meets_infinity() const { return std::ranges::any_of(x, has_infinity); }

std::vector<Reals> Analysis::magnitudes() const {
  std::vector<Reals> result;
  for (const Reals& values : x) result.push_back(abs(values));
  return result;
}

Tensor as_tensor(const Shape& shape, const Reals& values) {
  return Tensor::of<double>(shape, values);
}

double largest_magnitude(const Reals& values) {
  double largest = 0;
  for (const double value : values) {
    if (std::isfinite(value)) largest = std::max(largest, std::abs(value));
  }
  return largest;
}

Reals operator+(Reals a, const Reals& b) {
  for (size_t i = 0; i < a.size(); ++i) a[i] += b[i];
  return a;
}

Reals operator*(double factor, Reals values) {
  for (double& value : values) value *= factor;
  return values;
}

bool has_infinity(const Reals& values) {
  return std::ranges::any_of(values, [](double value) { return std::isinf(value); });
}

Reals abs(Reals values) {
  for (double& value : values) value = std::abs(value);
  return values;
}

}  // namespace lamina::conformance
