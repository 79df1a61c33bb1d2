#include "numerics/lstm.h"

namespace lamina {
namespace {

using namespace lstm_slot;

UnidirectionalSequenceLstm as_sequence(const Layer& layer) {
  if (const auto* step = layer.get_if<Lstm>()) {
    return {step->activation, step->cell_clip, step->projection_clip};
  }
  if (const auto* step = layer.get_if<QLstm>()) {
    return {.cell_clip = step->cell_clip,
            .projection_clip = step->projection_clip,
            .input_gate_scale = step->input_gate_scale,
            .forget_gate_scale = step->forget_gate_scale,
            .cell_gate_scale = step->cell_gate_scale,
            .output_gate_scale = step->output_gate_scale,
            .hidden = step->hidden};
  }
  if (layer.is<QuantizedLstm>()) return {};
  return layer.as<UnidirectionalSequenceLstm>();
}

}  // namespace

LstmProblem::LstmProblem(const Operation& operation)
    : layer(as_sequence(operation.layer())),
      is_sequence(operation.layer().is<UnidirectionalSequenceLstm>()),
      is_coupled(!operation.has_input(kInputWeights + kInputGate)),
      has_peepholes(operation.has_input(peephole_slot(kForgetGate))),
      has_norm(operation.has_input(kNormWeights + kForgetGate)),
      has_projection(operation.has_input(kProjectionWeights)),
      samples(static_cast<size_t>(operation.input(kCellState).shape[0])),
      inputs(static_cast<size_t>(operation.input(kInput).shape.back())),
      cells(static_cast<size_t>(operation.input(kCellState).shape[1])),
      outputs(static_cast<size_t>(operation.input(kOutputState).shape[1])) {
  if (is_sequence) {
    steps = static_cast<size_t>(operation.input(kInput).shape[layer.time_major ? 0 : 1]);
  }
  if (!layer.hidden) layer.hidden = operation.input(kOutputState).quantization;
}

}  // namespace lamina
