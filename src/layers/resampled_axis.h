#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "lamina/layers/resize.h"

namespace lamina {

/// The weight of a cell at this distance from a sample, for the Linear and Cubic methods.
double interpolation_weight(Interpolation method, double distance, double cubic_coefficient);

/// Which cells each output of a `Resample` layer reads. Every backend uses this, so that all agree.
class ResampledAxis {
 public:
  /// Adjacent cells. An output that lies outside a crop has none.
  struct Cells {
    int64_t first = 0;
    int64_t count = 0;
  };

  /// Throws InvalidModel if the layer does not fit so many inputs.
  ResampledAxis(const Resample& layer, int64_t inputs);

  int64_t inputs() const { return inputs_; }
  int64_t outputs() const { return outputs_; }
  bool changes() const;
  /// How many cells the filter spans, those past the ends included.
  int64_t filter_width() const;
  /// The most that `weigh` returns.
  size_t most_cells() const;

  /// Where in the input an output lies.
  double position(int64_t output) const;
  /// The Nearest method's cell.
  Cells nearest(int64_t output) const;
  /// The other methods' cells. Their weights go to the start of `weights`, and sum to 1.
  Cells weigh(int64_t output, std::span<double> weights) const;

 private:
  bool divides_in_float32() const;
  double snapped_position(int64_t output) const;
  bool is_cropped_away(double position) const;
  double filter_scale() const;

  Resample layer_;
  int64_t inputs_;
  int64_t outputs_;
  double scale_;
};

}  // namespace lamina
