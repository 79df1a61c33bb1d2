#include "lamina/layers/sampling.h"

#include <algorithm>

#include "conformance/bounds/analysis.h"
#include "lamina/layers/pooling.h"
#include "lamina/layers/signal.h"

namespace lamina::conformance {
namespace {

/// For outputs that each weigh up to `terms` of the first input's elements, with weights whose
/// magnitudes sum to at most `gain`.
Reals weighing_bound(Analysis& analysis, double terms, double gain) {
  const double largest = gain * largest_magnitude(analysis.x[0]);
  const double inherited = gain * largest_magnitude(analysis.errors[0]);
  const bool meets_infinity = analysis.meets_infinity();
  for (const double y : analysis.y) {
    analysis.intermediates.push_back(std::isfinite(y) || !meets_infinity ? largest : INFINITY);
  }
  return Reals(analysis.y.size(), (sum_factor(terms) * analysis.epsilon * largest) + inherited);
}

/// An error in a position may pick other cells altogether.
bool has_exact_positions(const Analysis& analysis) {
  return std::all_of(analysis.errors.begin() + 1, analysis.errors.end(),
                     [](const Reals& errors) { return largest_magnitude(errors) == 0; });
}

}  // namespace

Reals resample_bound(Analysis& analysis) {
  Resample layer = analysis.operation.as<Resample>();
  if (layer.method == Interpolation::Nearest) {
    layer.outside_value = 0;
    return analysis.has_errors ? analysis.apply(layer, analysis.errors) : Reals();
  }
  const double shrinking =
      static_cast<double>(analysis.x[0].size()) / static_cast<double>(analysis.y.size());
  const double terms = 4 * (layer.antialias ? std::max(shrinking, 1.0) : 1);
  // A cubic filter's weights sum to 1, but some are negative.
  return weighing_bound(analysis, terms, layer.method == Interpolation::Cubic ? 2 : 1);
}

Reals grid_sample_bound(Analysis& analysis) {
  const Operation& operation = analysis.operation;
  const bool has_factors = operation.has_input(2);
  const auto is_finite = [](double factor) { return std::isfinite(factor); };
  if (!has_exact_positions(analysis) ||
      (has_factors && !std::ranges::all_of(analysis.x[2], is_finite))) {
    return Reals(analysis.y.size(), kUnspecified);
  }
  const Interpolation method = operation.as<GridSample>().method;
  const auto axes = static_cast<double>(operation.output().shape.rank() - 2);
  const double gain = method == Interpolation::Cubic ? std::pow(1.5, axes) : 1;
  return weighing_bound(analysis, std::exp2(axes * static_cast<double>(method)),
                        gain * (has_factors ? largest_magnitude(analysis.x[2]) : 1));
}

Reals roi_pooling_bound(Analysis& analysis) {
  if (!has_exact_positions(analysis)) return Reals(analysis.y.size(), kUnspecified);
  const auto& layer = analysis.operation.as<RoiPooling>();
  const Shape& image = analysis.operation.input(0).shape;
  const size_t height = layer.layout == Layout::ChannelsLast ? 1 : 2;
  // A bin's samples reach a cell beyond it on each side.
  double cells = layer.method == RoiMethod::Average ? 1 : 0;
  const Reals& boxes = analysis.x[1];
  for (size_t axis = 0; axis < 2; ++axis) {
    double longest = 1;
    for (size_t near = 1 - axis; near < boxes.size(); near += 4)
      longest = std::max(longest, std::abs((boxes[near + 2] - boxes[near]) * layer.spatial_scale));
    const double touched =
        layer.samples[axis] > 0 ? 2.0 * layer.samples[axis] : (longest / layer.size[axis]) + 3;
    cells *= std::min(touched, static_cast<double>(image[height + axis]));
  }
  return weighing_bound(analysis, cells, 1);
}

Reals col2im_bound(Analysis& analysis) {
  const auto taps = static_cast<double>(Shape(analysis.operation.as<Col2Im>().window).elements());
  analysis.intermediates = analysis.apply(analysis.layer(), analysis.magnitudes());
  const Reals own = sum_factor(taps) * analysis.epsilon * analysis.intermediates;
  return analysis.has_errors ? own + moved_bound(analysis) : own;
}

Reals fourier_bound(Analysis& analysis) {
  // At frequency 0, the forward transform of the magnitudes is the sum of a row's terms.
  const auto& layer = analysis.operation.as<FourierTransform>();
  const FourierTransform forward{.length = layer.length, .frame_step = layer.frame_step};
  std::vector<Reals> magnitudes = analysis.magnitudes();
  const Reals exact = analysis.apply(forward, magnitudes);
  for (size_t slot = 0; slot < magnitudes.size(); ++slot) {
    magnitudes[slot] = magnitudes[slot] + analysis.errors[slot];
  }
  const Reals widened = analysis.has_errors ? analysis.apply(forward, magnitudes) : exact;

  const auto length = static_cast<double>(layer.length);
  const double scale = layer.inverse ? (layer.one_sided ? 2 : 1) / length : 1;
  const double factor = kFewUlps * (1 + std::log2(length)) * analysis.epsilon;
  const auto row = 2 * static_cast<size_t>(layer.length);
  const size_t outputs = analysis.y.size() / (exact.size() / row);
  Reals bound;
  for (size_t first = 0; first < exact.size(); first += row) {
    const double terms = exact[first] + exact[first + 1];
    const double inherited = std::abs(widened[first] + widened[first + 1] - terms);
    // Which of a row's frequencies meet an infinity or a NaN, and how, depends on the method.
    bound.insert(bound.end(), outputs,
                 std::isfinite(terms) ? scale * ((factor * terms) + inherited) : kUnspecified);
    analysis.intermediates.insert(analysis.intermediates.end(), outputs, 4 * length * terms);
  }
  return bound;
}

Reals complex_abs_bound(Analysis& analysis) {
  const Reals own = kFewUlps * analysis.epsilon * analysis.y;
  return analysis.has_errors ? own + moved_bound(analysis) : own;
}

}  // namespace lamina::conformance
