#include "numerics/regions.h"

#include <algorithm>
#include <cmath>

#include "lamina/backend/elements.h"
#include "layers/index_geometry.h"

namespace lamina {
namespace {

int64_t image_extent(const Operation& operation, size_t axis) {
  return operation.input(0).shape[first_spatial_axis(operation.as<RoiPooling>().layout) + axis];
}

}  // namespace

RegionAxis::RegionAxis(const Operation& operation, const RunContext& run, size_t region,
                       size_t axis)
    : layer_(operation.as<RoiPooling>()),
      is_float64_(operation.input(1).type == DataType::Float64),
      extent_(static_cast<double>(image_extent(operation, axis))),
      samples_(layer_.samples[axis]),
      most_taps_(most_taps(operation, axis)) {
  const ElementReader boxes(operation.input(1), run.input(1));
  const double low = rounded(boxes.real((4 * region) + 1 - axis) * layer_.spatial_scale);
  const double high = rounded(boxes.real((4 * region) + 3 - axis) * layer_.spatial_scale);
  double size = 0;
  if (layer_.method == RoiMethod::Max) {
    start_ = std::round(low);
    size = std::max(std::round(high) - start_ + 1, 1.0);
  } else if (layer_.half_pixel) {
    start_ = rounded(low - 0.5);
    size = rounded(rounded(high - 0.5) - start_);
  } else {
    start_ = low;
    size = std::max(rounded(high - low), 1.0);
  }
  bin_size_ = rounded(size / layer_.size[axis]);
}

size_t RegionAxis::most_taps(const Operation& operation, size_t axis) {
  const auto& layer = operation.as<RoiPooling>();
  const auto extent = static_cast<size_t>(image_extent(operation, axis));
  if (layer.method == RoiMethod::Max) return extent;
  // Samples that follow the bin's size are at least half a cell apart.
  const auto samples = static_cast<size_t>(layer.samples[axis]);
  return 2 * (samples > 0 ? samples : (2 * extent) + 8);
}

BinTaps RegionAxis::taps(size_t bin, BinTap* to) const {
  if (!std::isfinite(start_) || !std::isfinite(bin_size_)) return {to, 0, true};
  const auto index = static_cast<double>(bin);
  return layer_.method == RoiMethod::Max ? whole_cells(index, to) : samples(index, to);
}

BinTaps RegionAxis::whole_cells(double bin, BinTap* to) const {
  const auto cell = [&](double offset) {
    return static_cast<size_t>(std::clamp(start_ + offset, 0.0, extent_));
  };
  const size_t first = cell(std::floor(rounded(bin * bin_size_)));
  const size_t count = cell(std::ceil(rounded((bin + 1) * bin_size_))) - first;
  for (size_t i = 0; i < count; ++i) to[i] = {first + i, 1};
  return {to, count, false};
}

BinTaps RegionAxis::samples(double bin, BinTap* to) const {
  const double count = samples_ > 0 ? samples_ : std::max(std::ceil(bin_size_), 0.0);
  const double origin = rounded(start_ + rounded(bin * bin_size_));
  // A bin may be far larger than the image, so the samples before the image are skipped at once.
  const bool skips = samples_ == 0 && count > 1 && origin < -1;
  const double first =
      skips ? std::max(std::floor((-1 - origin) * (count / bin_size_)) - 2, 0.0) : 0;
  const auto tried =
      static_cast<size_t>(std::clamp(count - first, 0.0, 0.5 * static_cast<double>(most_taps_)));

  BinTaps found{to, 0, static_cast<double>(tried) < count};
  const bool averages = layer_.method == RoiMethod::Average;
  const auto add = [&](size_t cell, double weight) {
    if (averages && weight == 0) return;
    for (size_t back = 1; averages && back <= std::min<size_t>(found.count, 3); ++back) {
      if (to[found.count - back].cell != cell) continue;
      to[found.count - back].weight += weight / count;
      return;
    }
    to[found.count++] = {cell, averages ? weight / count : weight};
  };
  for (size_t i = 0; i < tried; ++i) {
    const double sample = first + static_cast<double>(i) + 0.5;
    const double at = rounded(origin + rounded(rounded(sample * bin_size_) / count));
    if (!(at >= -1 && at <= extent_)) {
      found.has_outside = true;
      continue;
    }
    const double inside = std::clamp(at, 0.0, extent_ - 1);
    const auto low = static_cast<size_t>(inside);
    const double weight = inside - static_cast<double>(low);
    add(low, 1 - weight);
    add(inside < extent_ - 1 ? low + 1 : low, weight);
  }
  return found;
}

size_t image_of_region(const Operation& operation, const RunContext& run, size_t region) {
  const int64_t index = ElementReader(operation.input(2), run.input(2)).integer(region);
  return static_cast<size_t>(checked_index(index, 0, operation.input(0).shape[0]));
}

}  // namespace lamina
