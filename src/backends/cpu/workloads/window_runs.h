#pragma once

// What the workloads of the pooling layers share.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "cpu/workloads/registrar.h"
#include "layers/pooling_geometry.h"

namespace lamina::cpu {

/// Consecutive outputs along one axis whose windows cover equally many cells.
struct WindowRun {
  size_t first_output;
  size_t outputs;
  /// Of the first window. Its cell is 0 if it has none.
  size_t first_tap;
  size_t first_cell;
  size_t taps;
  int64_t divisor;
};

inline std::vector<WindowRun> window_runs(const WindowAxis& axis, bool count_padding) {
  const auto size = [](int64_t number) { return static_cast<size_t>(number); };
  std::vector<WindowRun> runs;
  for (int64_t output = 0; output < axis.output;) {
    const WindowTaps taps = taps_on_image(axis, output);
    // The windows that lie wholly inside the image make one run.
    const int64_t room = axis.input - 1 - (taps.first_cell + (axis.size - 1) * axis.dilation);
    const int64_t outputs = taps.count == axis.size ? room / axis.stride + 1 : 1;
    runs.push_back({size(output), size(outputs), size(taps.first_tap),
                    size(taps.count == 0 ? 0 : taps.first_cell), size(taps.count),
                    counted_taps(axis, output, count_padding)});
    output += outputs;
  }
  return runs;
}

/// The run that `output` belongs to.
inline const WindowRun* run_with(const std::vector<WindowRun>& runs, size_t output) {
  return &*(std::ranges::upper_bound(runs, output, {}, &WindowRun::first_output) - 1);
}

/// Only outputs near to an edge need a WindowRun of their own.
template <class Pooling>
Rule has_few_window_runs() {
  const auto widest_border = [](const Operation& operation) {
    const auto& layer = operation.as<Pooling>();
    int64_t widest = 0;
    for (size_t axis = 0; axis < layer.window.size(); ++axis) {
      widest = std::max(widest, int64_t{layer.window[axis] - 1} * layer.dilations[axis] +
                                    std::max(layer.pad_before[axis], layer.pad_after[axis]));
    }
    return widest;
  };
  return covers_at_most("the window with its padding", widest_border, kMostTabulatedCells);
}

}  // namespace lamina::cpu
