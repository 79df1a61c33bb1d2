#include "layers/resampled_axis.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "core/checked.h"

namespace lamina {

double interpolation_weight(Interpolation method, double distance, double cubic_coefficient) {
  const double d = std::abs(distance);
  const double a = cubic_coefficient;
  if (method == Interpolation::Linear) return std::max(1 - d, 0.0);
  if (d < 1) return ((((a + 2) * d) - (a + 3)) * d * d) + 1;
  return d < 2 ? a * (d - 1) * (d - 2) * (d - 2) : 0;
}

ResampledAxis::ResampledAxis(const Resample& layer, int64_t inputs)
    : layer_(layer), inputs_(inputs), outputs_(layer.size), scale_(layer.scale) {
  // In float32, as exporters expect: 10 times 0.7F is then 7.
  const float scaled = layer.scale * static_cast<float>(inputs);
  if (layer.size == -1) {
    if (!(scaled < 0x1p48F)) invalid("an output extent would be {}", scaled);
    outputs_ = layer.scale == 1 ? inputs : static_cast<int64_t>(scaled);
  }
  if (inputs == 0 && outputs_ != 0) invalid("an empty axis cannot be resized to {}", outputs_);
  const auto outputs = static_cast<double>(outputs_);
  if (layer.scale == 0) {
    scale_ = outputs_ == inputs ? 1 : outputs / static_cast<double>(inputs);
  } else if (!(std::abs(scaled - outputs) < 1 + (1e-6 * outputs))) {
    invalid("a scale of {} does not take {} cells to {}", layer.scale, inputs, outputs_);
  } else if (layer.size > 0 && scaled < 0.25F) {
    // This would let an antialiasing filter grow without bound.
    invalid("a scale of {} leaves nothing of {} cells", layer.scale, inputs);
  }
}

bool ResampledAxis::changes() const {
  const bool crops = layer_.coordinates == ResampleCoordinates::Crop &&
                     (layer_.crop_start != 0 || layer_.crop_end != 1);
  return outputs_ != inputs_ || scale_ != 1 || crops;
}

double ResampledAxis::filter_scale() const { return layer_.antialias ? std::min(scale_, 1.0) : 1; }

int64_t ResampledAxis::filter_width() const {
  if (layer_.method == Interpolation::Nearest || outputs_ == 0) return 1;
  const double radius = layer_.method == Interpolation::Cubic ? 2 : 1;
  return 2 * static_cast<int64_t>(std::ceil(radius / filter_scale()));
}

size_t ResampledAxis::most_cells() const {
  return static_cast<size_t>(std::min(filter_width(), inputs_));
}

/// A stated scale is a float32. Dividing by it in float32 settles a nearest cell's ties as ONNX
/// Runtime does.
bool ResampledAxis::divides_in_float32() const {
  using enum ResampleCoordinates;
  return layer_.method == Interpolation::Nearest && layer_.scale != 0 &&
         layer_.coordinates != HalfPixelSymmetric && layer_.coordinates != Crop &&
         std::max(inputs_, outputs_) < (1 << 22);
}

double ResampledAxis::position(int64_t output) const {
  const auto i = static_cast<double>(output);
  if (!changes()) return i;
  const auto n = static_cast<double>(inputs_);
  const auto m = static_cast<double>(outputs_);
  const auto unscaled = [&](double x) {
    return divides_in_float32() ? static_cast<float>(x / scale_) : x / scale_;
  };
  const double centred = unscaled(i + 0.5) - 0.5;
  switch (layer_.coordinates) {
    case ResampleCoordinates::HalfPixel:
      return centred;
    case ResampleCoordinates::HalfPixelSymmetric:
      return centred + ((n - (m / scale_)) / 2);
    case ResampleCoordinates::HalfPixelOrFirst:
      return m > 1 ? centred : 0;
    case ResampleCoordinates::AlignCorners:
      return m > 1 ? i * (n - 1) / (m - 1) : 0;
    case ResampleCoordinates::Asymmetric:
      return unscaled(i);
    case ResampleCoordinates::Centres:
      return centred + 0.5;
    case ResampleCoordinates::Crop:
      break;
  }
  const double span = (double{layer_.crop_end} - layer_.crop_start) * (n - 1);
  return (layer_.crop_start * (n - 1)) + (m > 1 ? i * span / (m - 1) : span / 2);
}

/// Snapped to a half if only the rounding of the scale keeps it from one.
double ResampledAxis::snapped_position(int64_t output) const {
  const double found = std::clamp(position(output), -0x1p50, 0x1p50);
  const double half = std::round(found * 2) / 2;
  if (divides_in_float32()) {
    const bool has_ties = layer_.rounding <= ResampleRounding::HalfUp;
    return has_ties && std::abs(found - half) <= 1e-6 ? half : found;
  }
  return std::abs(found - half) <= 1e-7 * std::max(std::abs(half), 1.0) ? half : found;
}

bool ResampledAxis::is_cropped_away(double position) const {
  return layer_.coordinates == ResampleCoordinates::Crop &&
         (position < 0 || position > static_cast<double>(inputs_ - 1));
}

ResampledAxis::Cells ResampledAxis::nearest(int64_t output) const {
  const double at = snapped_position(output);
  if (is_cropped_away(at)) return {};
  const std::array rounded = {std::ceil(at - 0.5), std::floor(at + 0.5), std::floor(at),
                              std::ceil(at)};
  const auto cell = static_cast<int64_t>(rounded[static_cast<size_t>(layer_.rounding)]);
  return {std::clamp<int64_t>(cell, 0, inputs_ - 1), 1};
}

ResampledAxis::Cells ResampledAxis::weigh(int64_t output, std::span<double> weights) const {
  const double at = snapped_position(output);
  if (is_cropped_away(at)) return {};
  const int64_t width = filter_width();
  const int64_t start = static_cast<int64_t>(std::floor(at)) - (width / 2) + 1;
  const auto inside = [&](int64_t cell) { return std::clamp<int64_t>(cell, 0, inputs_ - 1); };
  Cells cells;
  for (int64_t cell = start; cell < start + width; ++cell) {
    const double weight = interpolation_weight(
        layer_.method, (static_cast<double>(cell) - at) * filter_scale(), layer_.cubic_coefficient);
    // A cell without weight takes no part, even if it is infinite.
    if (weight == 0 || (layer_.exclude_outside && inside(cell) != cell)) continue;
    if (cells.count == 0) cells.first = inside(cell);
    while (cells.first + cells.count <= inside(cell)) weights[cells.count++] = 0;
    weights[cells.count - 1] += weight;
  }
  if (cells.count == 0) weights[cells.count++] = 0;
  weights = weights.first(static_cast<size_t>(cells.count));
  const double sum = std::accumulate(weights.begin(), weights.end(), 0.0);
  for (double& weight : weights) weight = sum != 0 ? weight / sum : 0;
  return cells;
}

}  // namespace lamina
