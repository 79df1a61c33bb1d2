#include <algorithm>
#include <limits>

#include "conformance/bounds/analysis.h"
#include "conformance/cases/evaluate.h"
#include "lamina/layers/elementwise.h"
#include "lamina/layers/movement.h"

namespace lamina::conformance {
namespace {

/// How far the output moves when each input goes to either end of its error.
Reals spread(Analysis& analysis, const std::vector<Reals>& errors) {
  const Reals centre = analysis.apply(analysis.layer(), analysis.x);
  Reals result(centre.size());
  for (size_t corner = 0; corner < size_t{1} << errors.size(); ++corner) {
    std::vector<Reals> moved;
    for (size_t slot = 0; slot < errors.size(); ++slot) {
      moved.push_back(analysis.x[slot] + (((corner >> slot) & 1U) != 0 ? 1 : -1) * errors[slot]);
    }
    const Reals y = analysis.apply(analysis.layer(), moved);
    for (size_t i = 0; i < y.size(); ++i) {
      // An error may take an argument out of the function's domain.
      const bool leaves_domain = std::isnan(y[i]) && !std::isnan(centre[i]);
      result[i] = std::max(result[i], leaves_domain ? INFINITY : std::abs(y[i] - centre[i]));
    }
  }
  return result;
}

Reals inherited(Analysis& analysis) {
  return analysis.has_errors ? spread(analysis, analysis.errors) : Reals(analysis.y.size());
}

/// An input's values at the output's shape.
Reals broadcast(Analysis& analysis, size_t slot) {
  const Shape& from = analysis.inputs[slot].shape();
  const Shape& to = analysis.operation.output().shape;
  if (from == to) return analysis.x[slot];
  const Tensor values = as_tensor(from, analysis.x[slot]);
  return evaluate(BroadcastTo{{to.begin(), to.end()}}, {&values, 1})[0].to_reals();
}

/// The magnitudes of the terms that cancel in the function's formula.
double cancelling_terms(const Activation& layer, double x) {
  using enum ActivationFunction;
  if (layer.function == Linear) return std::abs(layer.a * x) + std::abs(layer.b);
  if (layer.function == HardSigmoid)
    return std::min(std::abs(layer.a * x), 1.0) + std::abs(layer.b);
  if (layer.function == Elu) return x < 0 ? std::abs(layer.a) : 0;
  if (layer.function == HardSwish || layer.function == Gelu || layer.function == GeluTanh) {
    return std::min(std::abs(x), 8.0);  // Beyond that, the factor on x is 0 or 1.
  }
  return 0;
}

bool is_clamp(ActivationFunction function) {
  return function == ActivationFunction::Relu || function == ActivationFunction::Clamp;
}

}  // namespace

Reals moved_bound(Analysis& analysis) {
  return analysis.has_errors ? analysis.apply(analysis.layer(), analysis.errors) : Reals();
}

Reals conversion_bound(Analysis& analysis) {
  return analysis.has_errors ? analysis.errors[0] + analysis.epsilon * abs(analysis.y) : Reals();
}

Reals function_bound(Analysis& analysis) {
  const auto* unary = analysis.layer().get_if<ElementwiseUnary>();
  const bool may_flush = unary != nullptr && unary->operation == UnaryOperation::Exp;
  return inherited(analysis) + kFewUlps * analysis.epsilon * abs(analysis.y) +
         Reals(analysis.y.size(), may_flush ? kFlushed : 0);
}

Reals staircase_bound(Analysis& analysis) {
  std::vector<Reals> errors = analysis.errors;
  errors[0] = errors[0] + kFewUlps * analysis.epsilon * abs(analysis.x[0]);
  return spread(analysis, errors) + kFewUlps * analysis.epsilon * abs(analysis.y);
}

Reals activation_bound(Analysis& analysis) {
  const auto& layer = analysis.operation.as<Activation>();
  const bool clamps = is_clamp(layer.function) || layer.function == ActivationFunction::HardSigmoid;
  Reals bound = is_clamp(layer.function) ? inherited(analysis) : function_bound(analysis);
  for (size_t i = 0; i < bound.size(); ++i) {
    const double x = analysis.x[0][i];
    bound[i] += kFewUlps * analysis.epsilon * cancelling_terms(layer, x);
    // Swish and its kin have a dip, which may lie between the ends of a large error.
    const double dip = std::min(analysis.errors[0][i] * analysis.errors[0][i], 0.5);
    if (!is_clamp(layer.function)) bound[i] += dip + kFlushed;
    // A limit is a float32, so a 16-bit result that meets it is rounded.
    if (clamps && size_of(analysis.inputs[0].type()) == 2 && analysis.y[i] != x) {
      bound[i] += analysis.epsilon * std::abs(analysis.y[i]);
    }
    // A sigmoid that flushes to zero takes the product with it.
    if (layer.function == ActivationFunction::Swish && x > -128) {
      bound[i] += 2 * std::abs(x) * std::numeric_limits<float>::min();
    }
    const bool is_zero_times_infinity = std::isinf(x) && std::isnan(analysis.y[i]);
    if (is_zero_times_infinity || (clamps && std::isnan(x))) bound[i] = kUnspecified;
  }
  return bound;
}

Reals binary_bound(Analysis& analysis) {
  using enum BinaryOperation;
  const BinaryOperation operation = analysis.operation.as<ElementwiseBinary>().operation;
  if (operation == FloorDiv) return staircase_bound(analysis);
  const bool chooses = operation == Maximum || operation == Minimum;
  Reals bound = chooses ? inherited(analysis) : function_bound(analysis);
  const Reals a = broadcast(analysis, 0);
  const Reals b = broadcast(analysis, 1);
  for (size_t i = 0; i < bound.size(); ++i) {
    if (operation == Add || operation == Sub) {
      bound[i] += analysis.epsilon * (std::abs(a[i]) + std::abs(b[i]));
    } else if (operation == Power && analysis.y[i] != 0) {
      // Admits exp(b * log(a)), which magnifies the rounding of the product.
      bound[i] += analysis.epsilon * std::abs(analysis.y[i] * std::log(std::abs(analysis.y[i])));
    }
  }
  return bound;
}

}  // namespace lamina::conformance
