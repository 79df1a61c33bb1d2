#include "lamina/layers/recurrent.h"

#include <cmath>

#include "layers/arithmetic.h"
#include "layers/define.h"

namespace lamina {
namespace {

using namespace lstm_slot;

constexpr size_t kGates = 4;

std::vector<Slot> slots() {
  return {"input",
          "output_state",
          "cell_state",
          optional_weight_slot("input_gate_weights"),
          weight_slot("forget_gate_weights"),
          weight_slot("cell_gate_weights"),
          weight_slot("output_gate_weights"),
          optional_weight_slot("input_gate_recurrent_weights"),
          weight_slot("forget_gate_recurrent_weights"),
          weight_slot("cell_gate_recurrent_weights"),
          weight_slot("output_gate_recurrent_weights"),
          optional_weight_slot("input_gate_bias"),
          weight_slot("forget_gate_bias"),
          weight_slot("cell_gate_bias"),
          weight_slot("output_gate_bias"),
          optional_weight_slot("input_gate_norm_weights"),
          optional_weight_slot("forget_gate_norm_weights"),
          optional_weight_slot("cell_gate_norm_weights"),
          optional_weight_slot("output_gate_norm_weights"),
          optional_weight_slot("input_gate_peephole"),
          optional_weight_slot("forget_gate_peephole"),
          optional_weight_slot("output_gate_peephole"),
          optional_weight_slot("projection_weights"),
          optional_weight_slot("projection_bias")};
}

void require_with(const Operands& in, size_t slot, size_t needed) {
  if (in.has(slot) && !in.has(needed)) {
    invalid("{} is given, but {} is missing", in.name(slot), in.name(needed));
  }
}

void require_together(const Operands& in, size_t a, size_t b) {
  require_with(in, a, b);
  require_with(in, b, a);
}

void check_options(const Operands& in) {
  require_together(in, kInputWeights, kRecurrentWeights);
  require_together(in, kInputWeights, kBiases);
  require_together(in, kNormWeights + 1, kNormWeights + 2);
  require_together(in, kNormWeights + 1, kNormWeights + 3);
  require_together(in, kPeepholes + 1, kPeepholes + 2);
  require_with(in, kProjectionBias, kProjectionWeights);
  // Converters leave a coupled input gate's vectors in place, where they have no effect.
  if (in.has(kInputWeights)) {
    require_together(in, kNormWeights, kNormWeights + 1);
    require_together(in, kPeepholes, kPeepholes + 1);
  }
}

/// Checks the states and parameters against an input whose last axis holds one sample's values.
void check_shapes(const Operands& in, int64_t samples) {
  check_options(in);
  in.require_shape(kOutputState, {samples, kUnknown});
  in.require_shape(kCellState, {samples, kUnknown});
  in.require_rank(kInputWeights + 1, 2);
  in.require_rank(kRecurrentWeights + 1, 2);
  const Shape& forget = in[kInputWeights + 1].shape;
  const int64_t inputs =
      merge_extents(in[kInput].shape.back(), forget[1], "the input's and the weights' depths");
  const int64_t cells =
      merge_extents(in[kCellState].shape[1], forget[0], "the state's and the weights' cells");
  const int64_t outputs = in[kOutputState].shape[1];
  if (!in.has(kProjectionWeights)) in.require_shape(kOutputState, {samples, cells});
  for (size_t gate = 0; gate < kGates; ++gate) {
    in.require_shape(kInputWeights + gate, {cells, inputs});
    in.require_shape(kRecurrentWeights + gate, {cells, outputs});
  }
  for (size_t slot = kBiases; slot < kProjectionWeights; ++slot) in.require_shape(slot, {cells});
  in.require_shape(kProjectionWeights, {outputs, cells});
  in.require_shape(kProjectionBias, {outputs});
  // Otherwise an empty input could ask for any number of steps, or for weights of any depth.
  in.require(!in.has(kProjectionWeights) || (outputs != 0 && cells != 0), kProjectionWeights,
             "a matrix that is not empty");
}

void check_clips(const OneOf<Lstm, QLstm, UnidirectionalSequenceLstm> auto& layer) {
  require_not_negative(layer.cell_clip, "cell_clip");
  require_not_negative(layer.projection_clip, "projection_clip");
}

void check_float_types(const Operands& in) {
  in.require_float(kInput);
  for (size_t slot = kOutputState; slot < kCount; ++slot) in.require_same_type(slot);
}

void require_quantized(const Operands& in, size_t slot, DataType type) {
  in.require_type(slot, {type});
  in.require_real(slot);
  in.require_per_tensor(slot);
}

void require_symmetric(const Operands& in, size_t slot, DataType type) {
  require_quantized(in, slot, type);
  in.require(!in.has(slot) || in[slot].quantization.zero_point() == 0, slot, "zero point 0");
}

void check_cell_state(const Operands& in) {
  require_symmetric(in, kCellState, DataType::Int16);
  // Files often hold the scale to a few digits only.
  const double exponent = std::log2(in[kCellState].quantization.scale());
  const double whole = std::round(exponent);
  in.require(std::abs(exponent - whole) < 1e-3 && whole >= -15 && whole <= -9, kCellState,
             "a scale that is a power of two from 2^-15 to 2^-9");
}

void check_int8_types(const Operands& in) {
  require_quantized(in, kInput, DataType::Int8);
  require_quantized(in, kOutputState, DataType::Int8);
  check_cell_state(in);
  for (size_t slot = kInputWeights; slot < kBiases; ++slot) {
    require_symmetric(in, slot, DataType::Int8);
  }
  for (size_t gate = 0; gate < kGates; ++gate) in.require_type(kBiases + gate, {DataType::Int32});
  for (size_t slot = kNormWeights; slot < kProjectionWeights; ++slot) {
    require_symmetric(in, slot, DataType::Int16);
  }
  require_symmetric(in, kProjectionWeights, DataType::Int8);
  in.require_type(kProjectionBias, {DataType::Int32});
}

void check_int8(const OneOf<QLstm, UnidirectionalSequenceLstm> auto& layer, const Operands& in) {
  check_int8_types(in);
  if (layer.hidden.is_per_axis() || !std::in_range<int8_t>(layer.hidden.zero_point())) {
    invalid("hidden has {}, which does not describe int8 values", to_string(layer.hidden));
  }
  if (!in.has(kNormWeights + 1)) return;
  if (in.has(kInputWeights)) require_positive(layer.input_gate_scale, "input_gate_scale");
  require_positive(layer.forget_gate_scale, "forget_gate_scale");
  require_positive(layer.cell_gate_scale, "cell_gate_scale");
  require_positive(layer.output_gate_scale, "output_gate_scale");
}

TensorInfo same_as(const Operands& in, size_t slot) { return in.moved(in[slot].shape, slot); }

Outputs one_step(const Operands& in) {
  in.require_rank(kInput, 2);
  check_shapes(in, in[kInput].shape[0]);
  return {same_as(in, kOutputState), same_as(in, kCellState)};
}

Outputs infer(const Lstm& layer, const Operands& in) {
  check_clips(layer);
  check_float_types(in);
  return one_step(in);
}

Outputs infer(const QLstm& layer, const Operands& in) {
  check_clips(layer);
  check_int8(layer, in);
  return one_step(in);
}

void require_quantization(const Operands& in, size_t slot, DataType type,
                          const Quantization& quantization) {
  in.require_type(slot, {type});
  if (in[slot].quantization != quantization) in.require(false, slot, to_string(quantization));
}

Outputs infer(const QuantizedLstm&, const Operands& in) {
  const Quantization data(0x1p-7F, 128);
  require_quantization(in, kInput, DataType::UInt8, data);
  require_quantization(in, kOutputState, DataType::UInt8, data);
  require_quantization(in, kCellState, DataType::Int16, {0x1p-11F, 0});
  require_quantized(in, kInputWeights, DataType::UInt8);
  for (size_t slot = kInputWeights; slot < kBiases; ++slot) {
    require_quantization(in, slot, DataType::UInt8, in[kInputWeights].quantization);
  }
  for (size_t gate = 0; gate < kGates; ++gate) in.require_type(kBiases + gate, {DataType::Int32});
  for (size_t slot = kNormWeights; slot < kCount; ++slot) {
    if (in.has(slot)) invalid("{} is given, but this cell has no options", in.name(slot));
  }
  return one_step(in);
}

Outputs infer(const UnidirectionalSequenceLstm& layer, const Operands& in) {
  check_clips(layer);
  if (is_float(in[kInput].type)) {
    check_float_types(in);
  } else {
    check_int8(layer, in);
    if (layer.activation != CellActivation::Tanh) {
      invalid("activation is {}; int8 data need Tanh", to_string(layer.activation));
    }
  }
  in.require_rank(kInput, 3);
  Shape shape = in[kInput].shape;
  check_shapes(in, shape[layer.time_major ? 1 : 0]);
  shape[2] = in[kOutputState].shape[1];
  return {in.moved(shape, kOutputState), same_as(in, kOutputState), same_as(in, kCellState)};
}

/// Every matrix is used once for each sample and step.
int64_t count_macs(const Operation& operation) {
  const auto elements = [&](size_t slot) {
    return operation.has_input(slot) ? operation.input(slot).shape.elements() : 0;
  };
  int64_t per_step = elements(kProjectionWeights);
  for (size_t slot = kInputWeights; slot < kBiases; ++slot) per_step += elements(slot);
  const Shape& input = operation.input(kInput).shape;
  return checked_mul(input.elements(0, input.rank() - 1), per_step);
}

AxisSources sequence_sources(const Operation&, size_t output, size_t axis) {
  if (output == 0) return kept_if(axis < 2, axis);
  return {{output == 1 ? kOutputState : kCellState, axis}};
}

}  // namespace

LAMINA_DEFINE_LAYER(Lstm, .inputs = slots(), .outputs = {"output_state", "cell_state"},
                    .macs = count_macs);
LAMINA_DEFINE_LAYER(QLstm, .inputs = slots(), .outputs = {"output_state", "cell_state"},
                    .macs = count_macs);
LAMINA_DEFINE_LAYER(QuantizedLstm, .inputs = slots(), .outputs = {"output_state", "cell_state"},
                    .macs = count_macs);
LAMINA_DEFINE_LAYER(UnidirectionalSequenceLstm, .inputs = slots(),
                    .outputs = {"output", "output_state", "cell_state"}, .macs = count_macs,
                    .axis_sources = sequence_sources);

}  // namespace lamina
