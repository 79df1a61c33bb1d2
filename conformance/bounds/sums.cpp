#include <algorithm>

#include "conformance/bounds/analysis.h"
#include "lamina/layers/convolution.h"
#include "lamina/layers/indexing.h"
#include "lamina/layers/matrix.h"
#include "lamina/layers/pooling.h"
#include "lamina/layers/reduction.h"
#include "lamina/layers/resize.h"

namespace lamina::conformance {
namespace {

/// Winograd's F(4x4, 3x3) adds and subtracts multiples of a whole tile and filter, so each output
/// feels the largest input and every weight, also those that padding keeps out of its own sum.
constexpr double kWinogradFactor = 32;

/// `layer` on the magnitudes of the inputs gives the sum of each output's terms' magnitudes.
Reals terms_bound(const Analysis& analysis, const Layer& layer, double factor) {
  std::vector<Reals> magnitudes = analysis.magnitudes();
  const Reals terms = analysis.apply(layer, magnitudes);
  if (!analysis.has_errors) return factor * analysis.epsilon * terms;
  for (size_t slot = 0; slot < magnitudes.size(); ++slot) {
    magnitudes[slot] = magnitudes[slot] + analysis.errors[slot];
  }
  return (1 + factor * analysis.epsilon) * analysis.apply(layer, magnitudes) + -1 * terms;
}

double terms_per_output(const Analysis& analysis) {
  const Operation& operation = analysis.operation;
  if (const auto* sum = operation.layer().get_if<CumSum>()) {
    const Shape& shape = operation.input(0).shape;
    return static_cast<double>(
        shape[(static_cast<size_t>(sum->axis) + shape.rank()) % shape.rank()]);
  }
  const int64_t terms = std::max(operation.macs(), operation.input(0).shape.elements());
  return static_cast<double>(terms) / static_cast<double>(analysis.y.size());
}

bool suits_winograd(const Operation& operation) {
  const auto& layer = operation.as<Convolution2d>();
  const Shape& weights = operation.input(1).shape;
  const size_t height = layer.layout == Layout::ChannelsLast ? 1 : 2;
  return weights[height] == 3 && weights[height + 1] == 3 && layer.strides == Size2{1, 1} &&
         layer.dilations == Size2{1, 1};
}

Reals winograd_allowance(const Analysis& analysis) {
  const Shape& shape = analysis.operation.output().shape;
  const bool is_last = analysis.operation.as<Convolution2d>().layout == Layout::ChannelsLast;
  Reals filters(static_cast<size_t>(is_last ? shape[3] : shape[1]));
  const Reals& weights = analysis.x[1];
  const size_t filter_size = weights.size() / filters.size();
  for (size_t i = 0; i < weights.size(); ++i) filters[i / filter_size] += std::abs(weights[i]);

  const auto stride = static_cast<size_t>(is_last ? 1 : shape.elements(2, 4));
  Reals allowance(analysis.y.size());
  for (size_t i = 0; i < allowance.size(); ++i) allowance[i] = filters[i / stride % filters.size()];
  return kWinogradFactor * analysis.epsilon * largest_magnitude(analysis.x[0]) * allowance;
}

template <class Pooling>
Reals window_bound(const Analysis& analysis, const Pooling& layer) {
  if (layer.function == PoolingFunction::Max) return moved_bound(analysis);
  double cells = 1;
  for (const int32_t size : layer.window) cells *= size;
  // A norm moves by no more than the norm of the errors.
  const Reals own =
      sum_factor(cells) * analysis.epsilon * analysis.apply(layer, analysis.magnitudes());
  return analysis.has_errors ? own + moved_bound(analysis) : own;
}

template <class Scatter>
Reals scattered_bound(const Analysis& analysis, Scatter layer) {
  using enum ScatterFunction;
  if (layer.function == Sub) layer.function = Add;
  if (layer.function != Add && layer.function != Mul) return moved_bound(analysis);
  // At worst, every update lands on one element.
  const auto updates = static_cast<double>(analysis.inputs[1].info().elements());
  return terms_bound(analysis, layer, sum_factor(updates));
}

}  // namespace

Reals sum_bound(const Analysis& analysis) {
  return terms_bound(analysis, analysis.layer(), sum_factor(terms_per_output(analysis)));
}

Reals convolution_bound(const Analysis& analysis) {
  const Reals direct = sum_bound(analysis);
  return suits_winograd(analysis.operation) ? direct + winograd_allowance(analysis) : direct;
}

Reals matmul_bound(const Analysis& analysis) {
  const auto& layer = analysis.operation.as<BatchMatMul>();
  return layer.adjoint_a || layer.adjoint_b ? sensitivity_bound(analysis) : sum_bound(analysis);
}

Reals pooling_bound(const Analysis& analysis) {
  const auto* flat = analysis.layer().get_if<Pooling2d>();
  return flat != nullptr ? window_bound(analysis, *flat)
                         : window_bound(analysis, analysis.operation.as<Pooling3d>());
}

Reals reduce_bound(const Analysis& analysis) {
  Reduce layer = analysis.operation.as<Reduce>();
  if (layer.operation == ReduceOperation::Max || layer.operation == ReduceOperation::Min) {
    layer.operation = ReduceOperation::Max;
    return analysis.has_errors ? analysis.apply(layer, analysis.errors) : Reals();
  }
  return sum_bound(analysis);
}

Reals scatter_bound(const Analysis& analysis) {
  const auto* whole_slices = analysis.layer().get_if<ScatterNd>();
  return whole_slices != nullptr
             ? scattered_bound(analysis, *whole_slices)
             : scattered_bound(analysis, analysis.operation.as<ScatterElements>());
}

Reals resize_bound(const Analysis& analysis) {
  if (analysis.operation.as<Resize>().method == ResizeMethod::Nearest) return moved_bound(analysis);
  // In a + (b - a) * w, both neighbours are terms however small w is.
  const Reals own(analysis.y.size(),
                  kFewUlps * analysis.epsilon * largest_magnitude(analysis.x[0]));
  return analysis.has_errors ? own + moved_bound(analysis) : own;
}

}  // namespace lamina::conformance
