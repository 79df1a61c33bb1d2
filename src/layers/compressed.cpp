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
    in.require(is_bare && rounding == InputQuantization::None, 1,
               "with blocks, scales, zero points or a quantised input, an integer type");
    return {in.computed(shape)};
  }
  require_blocks(layer, in, 1, 3, 1 - output_axis);
  if (rounding == InputQuantization::ByBlock && layer.block % 32 != 0)
    invalid("block is {}; ByBlock needs a multiple of 32", layer.block);
  if (rounding == InputQuantization::ByTensor) {
    if (layer.block != 0) invalid("block is {}; ByTensor needs 0", layer.block);
    in.require(is_8_bit(in[1].type), 1, "with ByTensor, int8 or uint8");
  }
  return {in.computed(shape)};
}

int64_t compressed_macs(const Operation& operation) {
  return checked_mul(operation.output().shape.elements(), operation.input(0).shape.back());
}

}  // namespace

LAMINA_DEFINE_LAYER(Decompress,
                    .inputs = {"codes", optional_slot("scales"), optional_slot("zero_points")},
                    .axis_sources = keeps_shape, .converts_type = true, .takes_4_bit = true);
LAMINA_DEFINE_LAYER(DynamicQuantize, .outputs = {"output", "scale", "zero_point"},
                    .axis_sources = keeps_shape, .converts_type = true);
// It converts its weights' type, so running it in a wider one makes no sense.
LAMINA_DEFINE_LAYER(CompressedFullyConnected, .inputs = compressed_slots(), .macs = compressed_macs,
                    .axis_sources = keeps_rows, .converts_type = true, .takes_4_bit = true);

}  // namespace lamina
