#pragma once

#include <cstdint>

#include "lamina/layers/recurrent.h"

namespace lamina {

constexpr bool is_lstm(RecurrentCell cell) {
  return cell == RecurrentCell::Lstm || cell == RecurrentCell::CoupledLstm;
}

/// How many sums each unit has.
constexpr int64_t count_sums(RecurrentCell cell) {
  if (cell == RecurrentCell::Simple) return 1;
  return is_lstm(cell) ? 4 : 3;
}

/// The order of a `Recurrent` layer's sums.
enum GruSum : uint8_t { kUpdateSum, kResetSum, kGruCandidateSum };
enum LstmSum : uint8_t { kInputSum, kOutputSum, kForgetSum, kLstmCandidateSum };

/// One of a `Recurrent` layer's three functions.
struct Gate {
  GateFunction function;
  float a = 0;
  float b = 0;
};

struct Gates {
  static Gates of(const Recurrent& layer) {
    return {{layer.gate, layer.gate_a, layer.gate_b},
            {layer.candidate, layer.candidate_a, layer.candidate_b},
            {layer.output, layer.output_a, layer.output_b},
            layer.clip};
  }

  Gate gate{GateFunction::Sigmoid};
  Gate candidate{GateFunction::Tanh};
  Gate output{GateFunction::Tanh};
  float clip = 0;
};

}  // namespace lamina
