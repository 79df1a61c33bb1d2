#pragma once

#include <cstddef>

#include "lamina/backend/workload.h"
#include "lamina/operation.h"
#include "layers/recurrent_cells.h"

namespace lamina {

/// Where a layer has its inputs. One that it never has is beyond them all.
struct RecurrentSlots {
  struct Matrix {
    size_t weights;
    size_t bias;
    /// The zero points follow them.
    size_t scales;
  };

  static RecurrentSlots of(const Layer& layer);

  size_t output_state;
  size_t cell_state;
  size_t lengths;
  size_t peepholes;
  Matrix of_input;
  Matrix of_state;
};

/// A `Recurrent` layer or a `CompressedLstm`, as a sequence of steps.
struct RecurrentProblem {
  explicit RecurrentProblem(const Operation& operation);

  /// Throws RunError if the sequence is not so long.
  size_t length(const RunContext& run, size_t sample) const;
  /// The time of the `step`th of `count` steps, which all samples take together.
  size_t time(size_t step, size_t count) const { return layer.reverse ? count - 1 - step : step; }
  /// Of the input, and of the sequence's output.
  size_t row(size_t sample, size_t time) const {
    return layer.time_major ? (time * samples) + sample : (sample * steps) + time;
  }

  Recurrent layer;
  Gates gates;
  RecurrentSlots slots;
  bool has_lengths;
  /// Whether the matrices are codes, and the input and each state are quantised for them.
  bool has_codes;
  size_t samples;
  size_t steps;
  size_t inputs;
  size_t units;
  /// Of all units together.
  size_t sums;
};

}  // namespace lamina
