#pragma once

// Which cells each bin of a `RoiPooling` layer reads. Every backend uses this, so that all agree.

#include <cstddef>
#include <cstdint>
#include <limits>

#include "lamina/backend/workload.h"
#include "lamina/layers/sampling.h"
#include "lamina/operation.h"

namespace lamina {

/// A bin's terms are the image's cells times the weights of a tap along each axis.
struct BinTap {
  size_t cell;
  double weight;
};

struct BinTaps {
  const BinTap* taps;
  size_t count;
  /// Whether some sample lies outside the image, and so is zero.
  bool has_outside;
};

/// One region, along one axis of its image.
class RegionAxis {
 public:
  /// `axis` is 0 for the height and 1 for the width.
  RegionAxis(const Operation& operation, const RunContext& run, size_t region, size_t axis);

  /// The most taps that a bin of any region has.
  static size_t most_taps(const Operation& operation, size_t axis);
  /// Writes a bin's taps to `to`.
  BinTaps taps(size_t bin, BinTap* to) const;

 private:
  /// To the type that positions are worked out in.
  double rounded(double x) const { return is_float64_ ? x : static_cast<float>(x); }
  BinTaps whole_cells(double bin, BinTap* to) const;
  BinTaps samples(double bin, BinTap* to) const;

  const RoiPooling& layer_;
  bool is_float64_;
  double extent_;
  int32_t samples_;
  size_t most_taps_;
  double start_;
  double bin_size_;
};

/// Which image a region lies in. Throws RunError if there is no such image.
size_t image_of_region(const Operation& operation, const RunContext& run, size_t region);

/// What the largest term of a bin is at least.
inline double least_maximum(const BinTaps& rows, const BinTaps& columns) {
  const bool has_zero =
      rows.has_outside || columns.has_outside || rows.count == 0 || columns.count == 0;
  return has_zero ? 0 : -std::numeric_limits<double>::infinity();
}

}  // namespace lamina
