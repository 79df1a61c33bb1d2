#include "lamina/layers/compressed.h"

#include "layers/arithmetic.h"
#include "layers/define.h"

namespace lamina {
namespace {

/// Checks codes whose blocks run along `axis`.
void require_blocks(const OneOf<Decompress, CompressedFullyConnected> auto& layer,
                    const Operands& in, size_t codes_slot, size_t scales_slot, size_t axis) {
  require_at_least(layer.block, 0, "block");
  Shape parameters = in[codes_slot].shape;
  int64_t& extent = parameters[axis];
  if (layer.block == 0) {
    extent = 1;
  } else if (extent != kUnknown) {
    extent = divide_rounding_up<int64_t>(extent, layer.block);
  }
  require_codes(in, codes_slot, scales_slot, parameters);
  const IntegerRange range = range_of(in[codes_slot].type);
  if (layer.zero_point < range.min || layer.zero_point > range.max)
    invalid("zero point {} is out of range for {}", layer.zero_point,
            to_string(in[codes_slot].type));
}

Outputs infer(const Decompress& layer, const Operands& in) {
  require_blocks(layer, in, 0, 1, resolve_axis(layer.axis, in[0].shape.rank()));
  return {{in[0].shape, DataType::Float32}};
}

Outputs infer(const DynamicQuantize&, const Operands& in) {
  in.require_type(0, {DataType::Float32});
  return {{in[0].shape, DataType::UInt8}, {{}, DataType::Float32}, {{}, DataType::UInt8}};
}

Outputs infer(const CompressedFullyConnected& layer, const Operands& in) {
  in.require_type(0, {DataType::Float32});
  in.require_same_type(2);
  const size_t output_axis = layer.inputs_major ? 1 : 0;
  const Shape shape = dense_shape(in, output_axis);
  const InputQuantization rounding = layer.input_quantization;
  if (in[1].type == DataType::Float16 || in[1].type == DataType::BFloat16) {
    const bool is_bare = !in.has(3) && !in.has(4) && layer.block == 0 && layer.zero_point == 0;
    in.require(is_bare && rounding == InputQuantization::Never, 1,
               "with blocks, scales, zero points or a quantised input, an integer type");
    return {in.computed(shape)};
  }
  require_blocks(layer, in, 1, 3, 1 - output_axis);
  if (rounding == InputQuantization::ByBlock && layer.block % 32 != 0)
    invalid("block is {}; ByBlock needs a multiple of 32", layer.block);
  if (rounding == InputQuantization::ByTensor || rounding == InputQuantization::ByRow) {
    if (layer.block != 0) invalid("block is {}; ByTensor and ByRow need 0", layer.block);
    in.require(is_8_bit(in[1].type), 1, "with ByTensor or ByRow, int8 or uint8");
  }
  return {in.computed(shape)};
}

Outputs infer(const CompressedLstm&, const Operands& in) {
  using namespace compressed_lstm_slot;
  for (const size_t slot : {kInput, kOutputState, kCellState, kBias})
    in.require_type(slot, {DataType::Float32});
  in.require_rank(kInput, 3);
  in.require_rank(kRecurrentWeights, 2);
  const Shape& sequence = in[kInput].shape;
  const int64_t units = in[kRecurrentWeights].shape[0];
  const int64_t gates = units == kUnknown ? kUnknown : checked_mul(units, 4);
  in.require_shape(kOutputState, {sequence[1], units});
  in.require_shape(kCellState, {sequence[1], units});
  in.require_shape(kBias, {gates});
  for (const size_t slot : {kInputWeights, kRecurrentWeights}) {
    in.require(is_8_bit(in[slot].type), slot, "int8 or uint8");
    in.require_shape(slot, {slot == kInputWeights ? sequence[2] : units, gates});
    require_codes(in, slot, slot + 1, {gates});
  }
  return {in.computed({sequence[0], sequence[1], units}), in.computed(in[kOutputState].shape),
          in.computed(in[kCellState].shape)};
}

int64_t compressed_lstm_macs(const Operation& operation) {
  using namespace compressed_lstm_slot;
  return checked_mul(operation.input(kInput).shape.elements(0, 2),
                     checked_add(operation.input(kInputWeights).shape.elements(),
                                 operation.input(kRecurrentWeights).shape.elements()));
}

AxisSources compressed_lstm_sources(const Operation&, size_t output, size_t axis) {
  // The states have the same slots among the inputs and the outputs.
  return output == 0 ? kept_if(axis < 2, axis) : AxisSources{{output, axis}};
}

/// A tensor's range does not depend on the order of its axes.
std::optional<Layer> in_any_order(const Layer& layer, std::span<const int64_t>) { return layer; }

int64_t compressed_macs(const Operation& operation) {
  return checked_mul(operation.output().shape.elements(), operation.input(0).shape.back());
}

}  // namespace

LAMINA_DEFINE_LAYER(Decompress,
                    .inputs = {"codes", optional_slot("scales"), optional_slot("zero_points")},
                    .axis_sources = keeps_shape, .converts_type = true, .takes_4_bit = true);
LAMINA_DEFINE_LAYER(DynamicQuantize, .outputs = {"output", "scale", "zero_point"},
                    .ahead_of_transpose = in_any_order, .axis_sources = keeps_shape,
                    .converts_type = true);
// It converts its weights' type, so running it in a wider one makes no sense.
LAMINA_DEFINE_LAYER(CompressedFullyConnected, .inputs = compressed_slots(), .macs = compressed_macs,
                    .axis_sources = keeps_rows, .converts_type = true, .takes_4_bit = true);
LAMINA_DEFINE_LAYER(CompressedLstm,
                    .inputs = {"input", "output_state", "cell_state", weight_slot("bias"),
                               weight_slot("input_weights"), weight_slot("input_scales"),
                               weight_slot("input_zero_points"), weight_slot("recurrent_weights"),
                               weight_slot("recurrent_scales"),
                               weight_slot("recurrent_zero_points")},
                    .outputs = {"output", "output_state", "cell_state"},
                    .macs = compressed_lstm_macs, .axis_sources = compressed_lstm_sources);

}  // namespace lamina
