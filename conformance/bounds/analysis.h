#pragma once

#include <cmath>
#include <cstddef>
#include <span>
#include <vector>

#include "conformance/bounds/bound.h"
#include "lamina/operation.h"

namespace lamina::conformance {

/// What "a few units in the last place" means.
inline constexpr double kFewUlps = 4;

/// What a result may lose by being flushed to zero, or by rounding into the denormals first.
inline constexpr double kFlushed = 0x1p-125;

/// The multiple of epsilon times the terms' magnitudes by which a sum of `terms` terms may be off.
/// Roundings accumulate as a random walk, whatever the order.
inline double sum_factor(double terms) { return kFewUlps + std::sqrt(terms); }

/// One layer as CpuRef ran it.
struct Analysis {
  const Operation& operation;
  std::span<const Tensor> inputs;
  /// By slot; empty for an input that is absent, or neither float nor quantised.
  std::vector<Reals> x{};
  /// How far the backend's inputs may lie from `x`: zeros, except in a chain.
  std::vector<Reals> errors{};
  bool has_errors = false;
  /// Which output is asked about, and its values.
  size_t slot = 0;
  Reals y{};
  /// Of the arithmetic: float32's, or float64's for such data.
  double epsilon = 0;
  /// A bound may set this: for each output, the most that float32 must hold on the way to it.
  Reals intermediates{};
  /// A bound sets this if its layer cannot run in float64: the outputs, had nothing overflowed.
  Reals unrounded{};
  /// Whether a backend that refuses the layer is offered it in another form.
  bool may_be_adapted = false;

  const Layer& layer() const { return operation.layer(); }
  /// The output of `layer`, in float64, when the float and quantised inputs hold `values`.
  Reals apply(const Layer& layer, const std::vector<Reals>& values) const;
  bool meets_infinity() const;
  /// The absolute values of `x`.
  std::vector<Reals> magnitudes() const;
};

Tensor as_tensor(const Shape& shape, const Reals& values);
/// Of the finite values; zero if there are none.
double largest_magnitude(const Reals& values);
Reals operator+(Reals a, const Reals& b);
Reals operator*(double factor, Reals values);
Reals abs(Reals values);
bool has_infinity(const Reals& values);

}  // namespace lamina::conformance
