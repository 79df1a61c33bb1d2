#include "lamina/input_range.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <vector>

#include "lamina/backend/elements.h"

namespace lamina {
namespace {

/// How far outside a range a value lies, in widths of that range. Normalised pixels and the log of
/// silence stay within one, and the peaks of a loud spectrum within ten.
constexpr double kFarOutside = 1;
constexpr double kVeryFarOutside = 10;

struct RealRange {
  double low = HUGE_VAL;
  double high = -HUGE_VAL;

  void include(double value) {
    low = std::min(low, value);
    high = std::max(high, value);
  }
  double widths_outside(double value) const {
    return std::max(low - value, value - high) / (high - low);
  }
};

/// One for each scale.
std::vector<RealRange> real_ranges(const TensorInfo& info) {
  const IntegerRange stored = range_of(info.type);
  std::vector<RealRange> ranges;
  for (size_t channel = 0; channel < info.quantization.scales().size(); ++channel) {
    const double scale = info.quantization.scale(channel);
    const double zero = info.quantization.zero_point(channel);
    ranges.push_back({scale * (static_cast<double>(stored.min) - zero),
                      scale * (static_cast<double>(stored.max) - zero)});
  }
  return ranges;
}

struct RangeSurvey {
  RealRange found;
  /// The range that the worst value should have been in.
  RealRange wanted;
  double worst = -HUGE_VAL;
  size_t count = 0;
  size_t not_zero = 0;
  size_t far = 0;
  size_t very_far = 0;
  bool has_fractions = false;

  void add(double value, const RealRange& range) {
    const double outside = range.widths_outside(value);
    if (outside > worst) {
      worst = outside;
      wanted = range;
    }
    found.include(value);
    ++count;
    not_zero += value != 0 ? 1 : 0;
    far += outside > kFarOutside ? 1 : 0;
    very_far += outside > kVeryFarOutside ? 1 : 0;
    has_fractions = has_fractions || value != std::trunc(value);
  }

  bool is_too_large() const {
    // Zero is the same on every scale, so a drawing's black background is no evidence. A few spikes
    // among zeros are still rare, though.
    const size_t evidence = std::max(not_zero, std::min<size_t>(count, 100));
    return far > evidence / 2 || very_far > evidence / 20;
  }

  /// Small values are usually just a quiet signal, except where the input takes pixels up to 255.
  bool is_too_small() const {
    return std::abs(wanted.high - 255) <= 1 && has_fractions && found.low >= -1 &&
           found.high <= 1 && count >= 100;
  }
};

}  // namespace

std::optional<std::string> quantization_fault(const Tensor& reals, const TensorInfo& input) {
  if (!input.is_quantized()) return std::nullopt;
  const TensorInfo info = input.with_shape(reals.shape());
  info.validate();
  const std::vector<RealRange> ranges = real_ranges(info);
  const size_t count = info.elements();
  const size_t run = info.quantization.is_per_axis()
                         ? static_cast<size_t>(
                               info.shape.elements(info.quantization.axis() + 1, info.shape.rank()))
                         : count;
  const ElementReader reader(reals.info(), reals.data());
  RangeSurvey survey;
  for (size_t start = 0; start < count; start += run) {
    const RealRange& range = ranges[start / run % ranges.size()];
    for (size_t index = start; index < start + run; ++index) {
      const double value = reader.real(index);
      if (std::isnan(value)) {
        return fmt::format("nan at element {}, which cannot be quantised", index);
      }
      survey.add(value, range);
    }
  }
  if (!survey.is_too_large() && !survey.is_too_small()) return std::nullopt;
  return fmt::format(
      "values from {:.4g} to {:.4g}, but the model is quantised for {:.4g} to {:.4g}",
      survey.found.low, survey.found.high, survey.wanted.low, survey.wanted.high);
}

}  // namespace lamina
