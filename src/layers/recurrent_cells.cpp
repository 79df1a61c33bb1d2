#include "layers/recurrent_cells.h"

#include <cmath>

#include "layers/arithmetic.h"
#include "layers/define.h"
#include "layers/type_checks.h"

namespace lamina {
namespace {

void check_gates(const Gates& gates) {
  require_not_negative(gates.clip, "clip");
  for (const Gate& gate : {gates.gate, gates.candidate, gates.output}) {
    require_finite(gate.a, "a function's a");
    require_finite(gate.b, "a function's b");
    if (gate.function == GateFunction::Clamp && gate.a > gate.b)
      invalid("a function clamps from {} to {}", gate.a, gate.b);
  }
}

void check_cell_types(RecurrentCell cell, const Operands& in) {
  namespace slots = recurrent_slot;
  in.require_float(slots::kInput);
  for (size_t slot = slots::kOutputState; slot < slots::kScales; ++slot) {
    const bool is_matrix = slot == slots::kWeights || slot == slots::kRecurrentWeights;
    if (is_matrix && in.has(slots::kScales)) {
      in.require(is_8_bit(in[slot].type), slot, "int8 or uint8");
    } else if (slot != slots::kLengths) {
      in.require_same_type(slot);
    }
  }
  if (in.has(slots::kScales)) in.require_type(slots::kInput, {DataType::Float32});
  for (size_t slot = slots::kScales; slot < slots::kCount; ++slot) {
    if (in.has(slot) != in.has(slots::kScales))
      invalid("{} and {} go together", in.name(slots::kScales), in.name(slot));
  }
  in.require_type(slots::kLengths, {DataType::Int32});
  if (in.has(slots::kLengths)) require_plain_integer(in, slots::kLengths);
  if (is_lstm(cell) && !in.has(slots::kCellState))
    invalid("{} is missing", in.name(slots::kCellState));
  for (const size_t slot : {slots::kCellState, slots::kPeepholes, slots::kScales}) {
    if (in.has(slot) && !is_lstm(cell))
      invalid("{} is given, but the cell is {}", in.name(slot), to_string(cell));
  }
}

Outputs infer(const Recurrent& layer, const Operands& in) {
  namespace slots = recurrent_slot;
  check_gates(Gates::of(layer));
  check_cell_types(layer.cell, in);
  in.require_rank(slots::kInput, 3);
  in.require_rank(slots::kRecurrentWeights, 2);
  Shape shape = in[slots::kInput].shape;
  const bool has_codes = in.has(slots::kScales);
  const int64_t samples = shape[layer.time_major ? 1 : 0];
  const int64_t units = in[slots::kRecurrentWeights].shape[has_codes ? 0 : 1];
  const int64_t sums = multiply_extents(count_sums(layer.cell), units);
  in.require_shape(slots::kOutputState, {samples, units});
  const auto require_matrix = [&](size_t slot, int64_t depth, size_t scales) {
    in.require_shape(slot, has_codes ? Shape{depth, sums} : Shape{sums, depth});
    if (has_codes) require_codes(in, slot, scales, {sums});
  };
  require_matrix(slots::kWeights, shape[2], slots::kScales);
  require_matrix(slots::kRecurrentWeights, units, slots::kRecurrentScales);
  in.require_shape(slots::kBias, {sums});
  in.require_shape(slots::kRecurrentBias, {sums});
  in.require_shape(slots::kLengths, {samples});
  in.require_shape(slots::kCellState, {samples, units});
  in.require_shape(slots::kPeepholes, {multiply_extents(3, units)});
  shape[2] = units;
  Outputs outputs(is_lstm(layer.cell) ? 3 : 2, in.computed({samples, units}));
  outputs[0].shape = shape;
  return outputs;
}

size_t count_recurrent_outputs(const Layer& layer) {
  return is_lstm(layer.as<Recurrent>().cell) ? 3 : 2;
}

int64_t recurrent_macs(const Operation& operation) {
  return checked_mul(operation.input(0).shape.elements(0, 2),
                     operation.input(recurrent_slot::kWeights).shape.elements() +
                         operation.input(recurrent_slot::kRecurrentWeights).shape.elements());
}

AxisSources recurrent_sources(const Operation& operation, size_t output, size_t axis) {
  if (output == 0) return kept_if(axis < 2, axis);
  return kept_if(axis == 0, operation.as<Recurrent>().time_major ? 1 : 0);
}

Outputs infer(const Svdf& layer, const Operands& in) {
  require_at_least(layer.rank, 1, "rank");
  in.require_float(0);
  for (size_t slot = 1; slot < 4; ++slot) in.require_same_type(slot);
  in.require_rank(0, 2);
  in.require_shape(2, {in[0].shape[1], kUnknown});
  const int64_t memory = in[2].shape[1];
  in.require(memory != 0, 2, "a memory of one step or more");
  const Shape history{in[0].shape[0], in[0].shape[1], memory};
  in.require_shape(1, history);
  const int64_t units = divide_extent(history[1], layer.rank, "the number of filters");
  in.require_shape(3, {units});
  return {in.computed({history[0], units}), in.computed(history)};
}

int64_t svdf_macs(const Operation& operation) { return operation.input(1).shape.elements(); }

AxisSources svdf_sources(const Operation&, size_t, size_t axis) { return kept_if(axis == 0, axis); }

}  // namespace

LAMINA_DEFINE_LAYER(Recurrent,
                    .inputs = {"input", "output_state", weight_slot("weights"),
                               weight_slot("recurrent_weights"), optional_weight_slot("bias"),
                               optional_weight_slot("recurrent_bias"), optional_slot("lengths"),
                               optional_slot("cell_state"), optional_weight_slot("peepholes"),
                               optional_weight_slot("scales"), optional_weight_slot("zero_points"),
                               optional_weight_slot("recurrent_scales"),
                               optional_weight_slot("recurrent_zero_points")},
                    .outputs = {"output", variadic_slot("states")},
                    .output_count = count_recurrent_outputs, .macs = recurrent_macs,
                    .axis_sources = recurrent_sources);
LAMINA_DEFINE_LAYER(
    Svdf, .inputs = {"responses", "history", weight_slot("weights"), optional_weight_slot("bias")},
    .outputs = {"output", "history"}, .macs = svdf_macs, .axis_sources = svdf_sources);

}  // namespace lamina
