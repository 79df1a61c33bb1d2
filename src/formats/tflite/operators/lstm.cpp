#include "core/checked.h"
#include "lamina/layers/recurrent.h"
#include "tflite/operators/pieces.h"
#include "tflite/translators.h"

namespace lamina::tflite {
namespace {

/// Where one cell's tensors lie among an operator's inputs.
struct CellSlots {
  /// Input weights, recurrent weights, peepholes, biases and the projection, in that order.
  size_t parameters = 1;
  /// The output state, then the cell state.
  size_t states = 18;
  /// Zero if the operator has no place for them.
  size_t norm_weights = 20;
};

/// The layers' inputs, in the order of `lstm_slot`.
Values cell_inputs(Site& site, const CellSlots& from) {
  using namespace lstm_slot;
  Values inputs(kCount);
  size_t slot = from.parameters;
  const auto take = [&](size_t first, size_t count) {
    for (size_t i = 0; i < count; ++i, ++slot) {
      // Old files mark an absent parameter with an empty tensor.
      if (site.has(slot) && site.shape(slot).elements() != 0)
        inputs[first + i] = weight(site, slot);
    }
  };
  take(kInputWeights, 8);
  take(kPeepholes, 3);
  take(kBiases, 4);
  take(kProjectionWeights, 2);
  slot = from.norm_weights;
  if (slot != 0) take(kNormWeights, 4);

  // States may be stored flat.
  const Shape recurrent = site.shape(from.parameters + 7, 2, 2);
  inputs[kInput] = site.in(0);
  inputs[kOutputState] = as_rows(site.in(from.states), recurrent[1]);
  inputs[kCellState] = as_rows(site.in(from.states + 1), recurrent[0]);
  return inputs;
}

/// Appends the last two of a layer's outputs, shaped as the file's variables are.
void append_states(Site& site, const CellSlots& from, const Values& outputs, Values& results) {
  for (const size_t i : {0, 1}) {
    results.push_back(reshape(outputs[outputs.size() - 2 + i], site.in(from.states + i).shape()));
  }
}

CellActivation cell_activation(Site& site) {
  const FusedActivation activation = fused_activation(site);
  if (activation == FusedActivation::Tanh) return CellActivation::Tanh;
  if (site.info(0).is_quantized()) refuse("it is quantised, but its activation is not TANH");
  if (activation == FusedActivation::ReluN1To1) refuse("its activation is RELU_N1_TO_1");
  if (activation == FusedActivation::None) return CellActivation::Identity;
  return activation == FusedActivation::Relu ? CellActivation::Relu : CellActivation::Relu6;
}

/// A cell with its clips and, if it works in integers, the scales of its intermediate values.
template <class Cell>
Cell make_cell(Site& site) {
  Cell cell;
  cell.cell_clip = site.real_option("cell_clip");
  cell.projection_clip = site.real_option("proj_clip");
  [[maybe_unused]] const CellActivation activation = cell_activation(site);
  if constexpr (requires { cell.activation; }) cell.activation = activation;
  if constexpr (requires { cell.hidden; }) {
    if (!site.info(0).is_quantized()) return cell;
    const std::vector<Quantization>& scales = site.op().intermediates;
    if (site.info(0).type != DataType::Int8) refuse("its input is {}", to_string(site.info(0)));
    if (scales.size() != 5) refuse("it has {} intermediate tensors instead of 5", scales.size());
    cell.input_gate_scale = scales[0].scale();
    cell.forget_gate_scale = scales[1].scale();
    cell.cell_gate_scale = scales[2].scale();
    cell.output_gate_scale = scales[3].scale();
    cell.hidden = scales[4];
  }
  return cell;
}

Values lstm(Site& site) {
  if (site.option("kernel_type") != 0) refuse("it is the basic kernel");
  const Layer cell =
      site.info(0).is_quantized() ? Layer(make_cell<QLstm>(site)) : Layer(make_cell<Lstm>(site));
  const Values outputs = add_multi(cell, cell_inputs(site, {}));
  Values results{outputs[0]};
  append_states(site, {}, outputs, results);
  return results;
}

Values unidirectional_sequence_lstm(Site& site) {
  if (site.flag("diagonal_recurrent_tensors")) refuse("its recurrent weights are diagonal");
  auto cell = make_cell<UnidirectionalSequenceLstm>(site);
  cell.time_major = site.flag("time_major");
  const Values outputs = add_multi(cell, cell_inputs(site, {}));
  Values results{outputs[0]};
  append_states(site, {}, outputs, results);
  return results;
}

Values bidirectional_sequence_lstm(Site& site) {
  constexpr CellSlots kForward{1, 35, 0};
  constexpr CellSlots kBackward{18, 37, 0};
  auto cell = make_cell<UnidirectionalSequenceLstm>(site);
  cell.time_major = site.flag("time_major", true);
  const Values forward = add_multi(cell, cell_inputs(site, kForward));
  cell.reverse = true;
  const Values backward = add_multi(cell, cell_inputs(site, kBackward));
  Values results{forward[0], backward[0]};
  if (site.flag("merge_outputs")) results = {concat(results, -1)};
  append_states(site, kForward, forward, results);
  append_states(site, kBackward, backward, results);
  return results;
}

constexpr Needs kDepths{.extents = Extents::Channels};

constexpr Translator kLstmTranslators[] = {
    {"BIDIRECTIONAL_SEQUENCE_LSTM", bidirectional_sequence_lstm, kDepths, {35, 36, 37, 38}},
    {"LSTM", lstm, kDepths, {18, 19}},
    {"UNIDIRECTIONAL_SEQUENCE_LSTM", unidirectional_sequence_lstm, kDepths, {18, 19}},
};

}  // namespace

std::span<const Translator> lstm_translators() { return kLstmTranslators; }

}  // namespace lamina::tflite
