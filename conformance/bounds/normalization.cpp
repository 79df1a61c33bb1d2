#include "lamina/layers/normalization.h"

#include <algorithm>
#include <limits>

#include "conformance/bounds/analysis.h"
#include "conformance/cases/random.h"

namespace lamina::conformance {
namespace {

/// A tensor as [outer, length, inner], where a lane is the `length` elements that share the rest.
struct Lanes {
  size_t length;
  size_t inner;

  static Lanes over(const Shape& shape, size_t first_axis, size_t end_axis) {
    return {static_cast<size_t>(shape.elements(first_axis, end_axis)),
            static_cast<size_t>(shape.elements(end_axis, shape.rank()))};
  }
  size_t lane_of(size_t index) const { return index / (length * inner) * inner + index % inner; }
  size_t position_of(size_t index) const { return index / inner % length; }

  Reals means(const Reals& values) const {
    Reals result(values.size() / length);
    for (size_t i = 0; i < values.size(); ++i) result[lane_of(i)] += values[i];
    return 1 / static_cast<double>(length) * result;
  }
  Reals maxima(const Reals& values) const {
    Reals result(values.size() / length, -std::numeric_limits<double>::infinity());
    for (size_t i = 0; i < values.size(); ++i) {
      result[lane_of(i)] = std::max(result[lane_of(i)], values[i]);
    }
    return result;
  }
};

size_t absolute(int32_t axis, const Shape& shape) {
  return (static_cast<size_t>(axis) + shape.rank()) % shape.rank();
}

Lanes along(const Shape& shape, size_t axis) { return Lanes::over(shape, axis, axis + 1); }

Lanes channels_of(const Shape& shape, Layout layout) {
  return along(shape, layout == Layout::ChannelsLast ? shape.rank() - 1 : 1);
}

/// An optional parameter that has one value for each position, or one for all.
double parameter(Analysis& analysis, size_t slot, size_t position, double otherwise) {
  if (!analysis.operation.has_input(slot)) return otherwise;
  return std::abs(analysis.x[slot][position % analysis.x[slot].size()]);
}

/// `statistics` are the lanes that are standardised; `parameters` place gamma and beta.
Reals standardized_bound(Analysis& analysis, Lanes statistics, Lanes parameters, double epsilon) {
  const Reals& x = analysis.x[0];
  const double rounding = sum_factor(static_cast<double>(statistics.length)) * analysis.epsilon;
  const Reals errors = analysis.errors[0] + rounding * abs(x);
  const Reals means = statistics.means(x);
  const Reals worst = statistics.maxima(errors);
  Reals squares(x.size());
  for (size_t i = 0; i < x.size(); ++i)
    squares[i] = std::pow(x[i] - means[statistics.lane_of(i)], 2);
  const Reals variances = statistics.means(squares);

  Reals bound(x.size());
  for (size_t i = 0; i < x.size(); ++i) {
    const size_t lane = statistics.lane_of(i);
    const size_t position = parameters.position_of(i);
    const double deviation = std::sqrt(variances[lane] + epsilon);
    const double score = std::sqrt(squares[i]) / deviation;
    analysis.intermediates.push_back(
        std::max(static_cast<double>(statistics.length) * (variances[lane] + std::abs(means[lane])),
                 score * parameter(analysis, 1, position, 1)));
    // The element's own error, the mean's, and the deviation's.
    const double moved = (errors[i] + worst[lane] + score * worst[lane]) / deviation;
    bound[i] = moved * parameter(analysis, 1, position, 1) +
               kFewUlps * analysis.epsilon * parameter(analysis, 2, position, 0);
  }
  return bound;
}

}  // namespace

Reals softmax_bound(Analysis& analysis) {
  const auto* plain = analysis.layer().get_if<Softmax>();
  const auto* logarithmic = analysis.layer().get_if<LogSoftmax>();
  const double beta = plain != nullptr ? plain->beta : logarithmic->beta;
  const Shape& shape = analysis.inputs[0].shape();
  const Lanes lanes =
      along(shape, absolute(plain != nullptr ? plain->axis : logarithmic->axis, shape));
  const Reals& x = analysis.x[0];
  const Reals tops = lanes.maxima(x);
  // An element far below the top has no weight, so its error reaches only its own result.
  Reals weighty_errors = analysis.errors[0];
  for (size_t i = 0; i < x.size(); ++i) {
    if (beta * (tops[lanes.lane_of(i)] - x[i]) > 100) weighty_errors[i] = 0;
  }
  const Reals worst = lanes.maxima(weighty_errors);

  Reals bound(x.size());
  for (size_t i = 0; i < x.size(); ++i) {
    const size_t lane = lanes.lane_of(i);
    // The difference is rounded, then scaled by beta, and often again to change the base.
    const double terms = 2 * beta * (std::abs(x[i]) + std::abs(tops[lane]));
    if (plain == nullptr) analysis.intermediates.push_back(terms / std::min(beta, 1.0));
    const double log_error =
        beta * (analysis.errors[0][i] + worst[lane]) +
        analysis.epsilon * (terms + kFewUlps + sum_factor(static_cast<double>(lanes.length)));
    bound[i] = plain != nullptr ? analysis.y[i] * std::expm1(log_error) : log_error;
  }
  return bound;
}

Reals batch_normalization_bound(Analysis& analysis) {
  const auto& layer = analysis.operation.as<BatchNormalization>();
  const Lanes channels = channels_of(analysis.inputs[0].shape(), layer.layout);
  const double rounding = kFewUlps * analysis.epsilon;
  Reals bound(analysis.y.size());
  for (size_t i = 0; i < bound.size(); ++i) {
    const auto of_channel = [&](size_t slot) {
      return parameter(analysis, slot, channels.position_of(i), 0);
    };
    const double gain = of_channel(4) / std::sqrt(of_channel(2) + layer.epsilon);
    const double terms = gain * (std::abs(analysis.x[0][i]) + of_channel(1)) + of_channel(3);
    analysis.intermediates.push_back(std::max(terms, gain));
    // A gain that is worked out first, and is subnormal, has fewer digits.
    const double underflow =
        std::numeric_limits<float>::denorm_min() * (std::abs(analysis.x[0][i]) + of_channel(1));
    bound[i] = rounding * terms + underflow + gain * analysis.errors[0][i];
  }
  return bound;
}

Reals standardization_bound(Analysis& analysis) {
  const Shape& shape = analysis.inputs[0].shape();
  if (const auto* layer = analysis.layer().get_if<LayerNormalization>()) {
    const Lanes lanes = Lanes::over(shape, absolute(layer->axis, shape), shape.rank());
    return standardized_bound(analysis, lanes, lanes, layer->epsilon);
  }
  const auto& layer = analysis.operation.as<InstanceNormalization>();
  const Lanes pixels = layer.layout == Layout::ChannelsLast
                           ? Lanes::over(shape, 1, shape.rank() - 1)
                           : Lanes::over(shape, 2, shape.rank());
  return standardized_bound(analysis, pixels, channels_of(shape, layer.layout), layer.epsilon);
}

Reals rms_bound(Analysis& analysis) {
  const auto& layer = analysis.operation.as<RmsNormalization>();
  const Shape& shape = analysis.inputs[0].shape();
  const Lanes lanes = Lanes::over(shape, absolute(layer.axis, shape), shape.rank());
  const Reals x = abs(analysis.x[0]);
  Reals squares = x;
  for (double& square : squares) square *= square;
  const Reals powers = lanes.means(squares);
  const Reals worst = lanes.maxima(analysis.errors[0]);
  const double rounding = sum_factor(static_cast<double>(lanes.length)) * analysis.epsilon;
  Reals bound(x.size());
  for (size_t i = 0; i < x.size(); ++i) {
    const size_t lane = lanes.lane_of(i);
    const double root = std::sqrt(powers[lane] + layer.epsilon);
    const double gain = parameter(analysis, 1, lanes.position_of(i), 1);
    // A quotient that underflows may be zero, which an infinite gain turns into NaN.
    const bool is_open = std::isinf(gain) && x[i] > 0 && x[i] / root < kFlushed;
    analysis.intermediates.push_back(is_open ? gain
                                             : static_cast<double>(lanes.length) * powers[lane]);
    // The element's own error, and the root's.
    const double moved =
        analysis.errors[0][i] + kFlushed + (x[i] * (rounding + (worst[lane] / root)));
    bound[i] = ((moved / root) + kFlushed) * gain;
  }
  return bound;
}

Reals detection_bound(Analysis& analysis) {
  if (analysis.slot != 0) return {};  // Only the boxes are computed; the rest are chosen.
  return Reals(analysis.y.size(), 2 * kFewUlps * analysis.epsilon * largest_magnitude(analysis.y));
}

Reals sensitivity_bound(Analysis& analysis) {
  // Whether an infinite term makes a sum infinite or NaN is open, and a gate then turns only one of
  // the two into a number.
  if (analysis.operation.macs() > 0 && analysis.meets_infinity())
    return Reals(analysis.y.size(), kUnspecified);
  constexpr int kTrials = 3;
  /// Covers the roundings inside the layer, and trials in which the moves happen to cancel.
  constexpr double kMargin = 16;
  /// The moves are magnified, or in float64 they would be lost in the layer's own rounding.
  constexpr double kLever = 64;
  const Reals centre = analysis.apply(analysis.layer(), analysis.x);
  double moved = analysis.epsilon * largest_magnitude(centre);
  double largest = 0;
  for (const Reals& values : analysis.x) largest = std::max(largest, largest_magnitude(values));
  analysis.intermediates.assign(centre.size(), kLever * largest * largest);
  Random random(0);
  for (int trial = 0; trial < kTrials; ++trial) {
    std::vector<Reals> values = analysis.x;
    for (size_t slot = 0; slot < values.size(); ++slot) {
      for (size_t i = 0; i < values[slot].size(); ++i) {
        const double move =
            kLever * analysis.epsilon * values[slot][i] + kLever * analysis.errors[slot][i];
        values[slot][i] += random.flip() ? move : -move;
      }
    }
    const Reals change = analysis.apply(analysis.layer(), values) + -1 * centre;
    moved = std::max(moved, largest_magnitude(change) / kLever);
  }
  return Reals(centre.size(), kMargin * moved);
}

}  // namespace lamina::conformance
