#pragma once

#include <cstddef>

#include "lamina/layers/recurrent.h"
#include "lamina/operation.h"

namespace lamina {

/// Offsets within each group of four slots.
enum LstmGate : uint8_t { kInputGate, kForgetGate, kCellGate, kOutputGate };
inline constexpr size_t kLstmGates = 4;

/// For any gate but the cell gate, which has no peephole.
constexpr size_t peephole_slot(size_t gate) {
  return lstm_slot::kPeepholes + (gate == kOutputGate ? 2 : gate);
}

/// Any of the four LSTM layers, as a sequence of steps.
struct LstmProblem {
  explicit LstmProblem(const Operation& operation);

  /// The row of the input, and of the sequence's output, that a sample's `step`th step works on.
  size_t row(size_t sample, size_t step) const {
    const size_t time = layer.reverse ? steps - 1 - step : step;
    return layer.time_major ? (time * samples) + sample : (sample * steps) + time;
  }

  UnidirectionalSequenceLstm layer;
  /// If so, output 0 holds every step's output, ahead of the two states.
  bool is_sequence;
  /// Whether the input gate is one minus the forget gate.
  bool is_coupled;
  bool has_peepholes;
  bool has_norm;
  bool has_projection;
  size_t samples;
  size_t steps = 1;
  size_t inputs;
  size_t cells;
  size_t outputs;
};

}  // namespace lamina
