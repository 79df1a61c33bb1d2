#include <algorithm>

#include "conformance/bounds/analysis.h"
#include "lamina/layer_type.h"
#include "lamina/layers/compressed.h"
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
/// But it may feel no input that is above both kOrdinaryInput and kOutlierRatio times its window.
constexpr double kOrdinaryInput = 1024;
constexpr double kOutlierRatio = 64;

/// In a sum of products, a denormal operand may be taken as zero. Returns whether there is one.
bool allow_flushed_operands(const Analysis& analysis, std::vector<Reals>& errors) {
  bool found = false;
  for (size_t slot = 0; slot < errors.size(); ++slot) {
    for (size_t i = 0; i < errors[slot].size(); ++i) {
      const double magnitude = std::abs(analysis.x[slot][i]);
      if (magnitude == 0 || !(magnitude < kFlushed)) continue;
      errors[slot][i] += magnitude;
      found = true;
    }
  }
  return found;
}

/// `layer` on the magnitudes of the inputs gives the sum of each output's terms' magnitudes.
Reals terms_bound(Analysis& analysis, const Layer& layer, double factor) {
  std::vector<Reals> magnitudes = analysis.magnitudes();
  const Reals terms = analysis.apply(layer, magnitudes);
  // The factor's square is at least the number of terms, by which a mean has been divided.
  analysis.intermediates = factor * factor * terms;
  const bool multiplies = analysis.operation.macs() > 0;
  const Reals flushed(terms.size(), multiplies ? factor * factor * kFlushed : 0);
  std::vector<Reals> errors = analysis.errors;
  const bool has_denormals = multiplies && allow_flushed_operands(analysis, errors);
  if (!analysis.has_errors && !has_denormals) return factor * analysis.epsilon * terms + flushed;
  for (size_t slot = 0; slot < magnitudes.size(); ++slot) {
    magnitudes[slot] = magnitudes[slot] + errors[slot];
  }
  return (1 + factor * analysis.epsilon) * analysis.apply(layer, magnitudes) + -1 * terms + flushed;
}

/// A backend may skip a term that has a zero factor, whatever the other is. So a sum is sure not to
/// be finite only if some term is not, and has no such factor.
void allow_skipped_zeros(const Analysis& analysis, Reals& bound) {
  const auto is_finite = [](double value) { return std::isfinite(value); };
  if (std::ranges::all_of(analysis.y, is_finite)) return;
  Reals spoilt(analysis.y.size());
  for (size_t special = 0; special < 2; ++special) {
    std::vector<Reals> marks = analysis.x;
    for (size_t slot = 0; slot < marks.size(); ++slot) {
      for (size_t i = 0; i < marks[slot].size(); ++i) {
        const double size = std::abs(marks[slot][i]);
        const bool may_be_zero = is_finite(size) && size < kFlushed + analysis.errors[slot][i];
        marks[slot][i] = (slot == 1 - special ? !may_be_zero : !is_finite(size)) ? 1 : 0;
      }
    }
    spoilt = spoilt + analysis.apply(analysis.layer(), marks);
  }
  // Where every operand is finite, a sum has overflowed instead.
  for (size_t i = 0; i < bound.size(); ++i) {
    if (spoilt[i] == 0 && !is_finite(analysis.intermediates[i])) bound[i] = kUnspecified;
  }
}

double terms_per_output(const Analysis& analysis) {
  const Operation& operation = analysis.operation;
  const auto along = [&](int32_t axis) {
    const Shape& shape = operation.input(0).shape;
    return static_cast<double>(shape[(static_cast<size_t>(axis) + shape.rank()) % shape.rank()]);
  };
  if (const auto* sum = operation.layer().get_if<CumSum>()) return along(sum->axis);
  if (const auto* product = operation.layer().get_if<CumProd>()) return along(product->axis);
  const int64_t terms = std::max(operation.macs(), operation.input(0).shape.elements());
  return static_cast<double>(terms) / static_cast<double>(analysis.y.size());
}

bool suits_winograd(const Operation& operation) {
  const auto& layer = operation.as<Convolution2d>();
  const Shape& weights = operation.input(1).shape;
  const size_t height = layer.layout == Layout::ChannelsLast ? 1 : 2;
  if (weights[height] == 1) return weights[height + 1] >= 3 && layer.strides[1] == 1;
  return (weights[height] == 3 || weights[height] == 5) && weights[height + 1] == weights[height] &&
         layer.strides == Size2{1, 1};
}

/// For each output, the largest input whose rounding errors it may share.
Reals largest_felt(const Analysis& analysis) {
  const double largest = largest_magnitude(analysis.x[0]);
  if (largest <= kOrdinaryInput) return Reals(analysis.y.size(), largest);
  std::vector<Reals> window_sums = analysis.magnitudes();
  std::ranges::fill(window_sums[1], 1);
  if (window_sums.size() > 2) std::ranges::fill(window_sums[2], 0);
  Reals felt = analysis.apply(analysis.layer(), window_sums);
  for (double& sum : felt) sum = std::clamp(kOutlierRatio * sum, kOrdinaryInput, largest);
  return felt;
}

Reals winograd_allowance(Analysis& analysis) {
  const Shape& shape = analysis.operation.output().shape;
  const bool is_last = analysis.operation.as<Convolution2d>().layout == Layout::ChannelsLast;
  Reals filters(static_cast<size_t>(is_last ? shape[3] : shape[1]));
  const Reals& weights = analysis.x[1];
  const size_t filter_size = weights.size() / filters.size();
  for (size_t i = 0; i < weights.size(); ++i) filters[i / filter_size] += std::abs(weights[i]);

  const auto stride = static_cast<size_t>(is_last ? 1 : shape.elements(2, 4));
  Reals allowance = largest_felt(analysis);
  for (size_t i = 0; i < allowance.size(); ++i)
    allowance[i] *= filters[i / stride % filters.size()];
  return kWinogradFactor * analysis.epsilon * allowance;
}

template <class Pooling>
Reals window_bound(Analysis& analysis, const Pooling& layer) {
  if (layer.function == PoolingFunction::Max) {
    Reals bound = moved_bound(analysis);
    for (size_t i = 0; i < analysis.y.size(); ++i) {
      if (!std::isnan(analysis.y[i])) continue;
      bound.resize(analysis.y.size());
      bound[i] = kUnspecified;
    }
    return bound;
  }
  double cells = 1;
  for (const int32_t size : layer.window) cells *= size;
  // A norm moves by no more than the norm of the errors.
  const Reals means = analysis.apply(layer, analysis.magnitudes());
  const Reals own = sum_factor(cells) * analysis.epsilon * means;
  analysis.intermediates = cells * means;
  for (size_t i = 0; i < means.size() && layer.function == PoolingFunction::L2; ++i) {
    analysis.intermediates[i] *= means[i];
  }
  return analysis.has_errors ? own + moved_bound(analysis) : own;
}

template <class Scatter>
Reals scattered_bound(Analysis& analysis, Scatter layer) {
  using enum ScatterFunction;
  if (layer.function == Sub) layer.function = Add;
  if (layer.function != Add && layer.function != Mul) return moved_bound(analysis);
  // At worst, every update lands on one element.
  const auto updates = static_cast<double>(analysis.inputs[1].info().elements());
  return terms_bound(analysis, layer, sum_factor(updates));
}

}  // namespace

Reals sum_bound(Analysis& analysis) {
  // A convolution's weights may also meet zeros that stand for its padding.
  const LayerType& type = analysis.layer().type();
  const bool pads = std::ranges::count(type.fields, "pad_before", &Field::name) > 0;
  if (pads && !std::ranges::all_of(analysis.x[1], [](double w) { return std::isfinite(w); })) {
    return Reals(analysis.y.size(), kUnspecified);
  }
  Reals bound = terms_bound(analysis, analysis.layer(), sum_factor(terms_per_output(analysis)));
  if (analysis.operation.macs() > 0 && analysis.x.size() > 1) allow_skipped_zeros(analysis, bound);
  return bound;
}

Reals convolution_bound(Analysis& analysis) {
  Reals bound = sum_bound(analysis);
  if (!suits_winograd(analysis.operation)) return bound;
  const Reals allowance = winograd_allowance(analysis);
  for (size_t i = 0; i < bound.size(); ++i) bound[i] += bound[i] == kUnspecified ? 0 : allowance[i];
  return bound;
}

Reals matmul_bound(Analysis& analysis) {
  const auto& layer = analysis.operation.as<BatchMatMul>();
  return layer.adjoint_a || layer.adjoint_b ? sensitivity_bound(analysis) : sum_bound(analysis);
}

void allow_half_precision(const Analysis& analysis, Reals& bound) {
  constexpr double kHalfEpsilon = 0x1p-10;
  constexpr double kMostHalfTerms = 64;
  // Twice the step between half precision's denormals.
  constexpr double kUnderflow = 0x1p-23;
  const auto* compressed = analysis.layer().get_if<CompressedFullyConnected>();
  const Layer layer =
      compressed != nullptr ? Layer(FullyConnected{compressed->inputs_major}) : analysis.layer();
  const auto* product = layer.get_if<BatchMatMul>();
  const bool is_product = layer.type().channel_axes != nullptr ||
                          (product != nullptr && !product->adjoint_a && !product->adjoint_b);
  if (!is_product || analysis.operation.macs() == 0 || !is_float(analysis.inputs[1].type())) return;
  std::vector<Reals> sizes = analysis.magnitudes();
  for (size_t slot = 0; slot < sizes.size(); ++slot)
    sizes[slot] = slot < 2 ? sizes[slot] + analysis.errors[slot] : Reals(sizes[slot].size());
  const double factor =
      sum_factor(std::min(terms_per_output(analysis), kMostHalfTerms)) * kHalfEpsilon;
  const Reals rounding = factor * analysis.apply(layer, sizes);
  std::ranges::fill(sizes[1], kUnderflow * largest_magnitude(sizes[1]));
  for (double& size : sizes[0]) size += 1;
  const Reals allowance = rounding + analysis.apply(layer, sizes);
  for (size_t i = 0; i < bound.size(); ++i) bound[i] += bound[i] < 0 ? 0 : allowance[i];
}

Reals pooling_bound(Analysis& analysis) {
  const auto* flat = analysis.layer().get_if<Pooling2d>();
  return flat != nullptr ? window_bound(analysis, *flat)
                         : window_bound(analysis, analysis.operation.as<Pooling3d>());
}

Reals reduce_bound(Analysis& analysis) {
  Reduce layer = analysis.operation.as<Reduce>();
  if (layer.operation == ReduceOperation::Max || layer.operation == ReduceOperation::Min) {
    layer.operation = ReduceOperation::Max;
    return analysis.has_errors ? analysis.apply(layer, analysis.errors) : Reals();
  }
  return sum_bound(analysis);
}

Reals scatter_bound(Analysis& analysis) {
  if (const auto* segments = analysis.layer().get_if<SegmentReduce>())
    return scattered_bound(analysis, *segments);
  const auto* whole_slices = analysis.layer().get_if<ScatterNd>();
  return whole_slices != nullptr
             ? scattered_bound(analysis, *whole_slices)
             : scattered_bound(analysis, analysis.operation.as<ScatterElements>());
}

Reals resize_bound(Analysis& analysis) {
  if (analysis.operation.as<Resize>().method == ResizeMethod::Nearest) return moved_bound(analysis);
  // In a + (b - a) * w, both neighbours are terms however small w is.
  const double largest = largest_magnitude(analysis.x[0]);
  const Reals own(analysis.y.size(), kFewUlps * analysis.epsilon * largest);
  for (const double y : analysis.y)
    analysis.intermediates.push_back(std::isfinite(y) ? 2 * largest : INFINITY);
  return analysis.has_errors ? own + moved_bound(analysis) : own;
}

}  // namespace lamina::conformance
