#include "lamina/layers/conversion.h"

#include <cmath>

#include "layers/define.h"

namespace lamina {
namespace {

Outputs infer(const Quantize& layer, const Operands& in) {
  in.require_real(0);
  if (!is_integer(layer.type) || (size_of(layer.type) > 2 && layer.type != DataType::Int32)) {
    invalid("type is {}; an integer of 8 or 16 bits, or int32, is expected", to_string(layer.type));
  }
  if (!layer.quantization) invalid("quantization has no scale");
  return {{in[0].shape, layer.type, layer.quantization}};
}

Outputs infer(const Dequantize& layer, const Operands& in) {
  in.require(in[0].is_quantized() || in[0].type == DataType::Float16, 0,
             "float16 or a quantised type");
  if (!is_float(layer.type)) invalid("type is {}; a float type is expected", to_string(layer.type));
  return {{in[0].shape, layer.type}};
}

Outputs infer(const Cast& layer, const Operands& in) { return {{in[0].shape, layer.type}}; }

Outputs infer(const Bitcast& layer, const Operands& in) {
  const auto from = static_cast<int64_t>(bits_of(in[0].type));
  const auto to = static_cast<int64_t>(bits_of(layer.type));
  Shape shape = in[0].shape;
  if (from > to) shape.push_back(from / to);
  if (from < to) {
    in.require(shape.rank() > 0 && (shape.back() == to / from || shape.back() == kUnknown), 0,
               fmt::format("an innermost extent of {}", to / from));
    shape = Shape(shape.extents().first(shape.rank() - 1));
  }
  return {{shape, layer.type, layer.quantization}};
}

Outputs infer(const ConvertFp16ToFp32&, const Operands& in) {
  in.require_type(0, {DataType::Float16});
  return {{in[0].shape, DataType::Float32}};
}

Outputs infer(const ConvertFp32ToFp16&, const Operands& in) {
  in.require_type(0, {DataType::Float32});
  return {{in[0].shape, DataType::Float16}};
}

Outputs infer(const FakeQuantization& layer, const Operands& in) {
  in.require_float(0);
  if (layer.bits < 2 || layer.bits > 16) invalid("bits is {}; 2 to 16 are expected", layer.bits);
  const float width = layer.max - layer.min;
  if (width < 0 || !std::isnormal(width / 65535)) {
    invalid("min {} and max {} do not make a range", layer.min, layer.max);
  }
  return {in[0]};
}

AxisSources bitcast_sources(const Operation& operation, size_t, size_t axis) {
  return kept_if(axis < operation.input(0).shape.rank(), axis);
}

}  // namespace

LAMINA_DEFINE_LAYER(Quantize, .is_elementwise = true, .is_identity_if_alike = true);
LAMINA_DEFINE_LAYER(Dequantize, .is_elementwise = true, .converts_type = true);
LAMINA_DEFINE_LAYER(Cast, .is_elementwise = true, .is_identity_if_alike = true,
                    .converts_type = true, .takes_unranked = true);
// Between types of two sizes, an element is a whole innermost axis on one side.
LAMINA_DEFINE_LAYER(Bitcast, .axis_sources = bitcast_sources, .is_elementwise = true,
                    .is_identity_if_alike = true, .converts_type = true, .takes_4_bit = true);
LAMINA_DEFINE_LAYER(ConvertFp16ToFp32, .is_elementwise = true, .converts_type = true);
LAMINA_DEFINE_LAYER(ConvertFp32ToFp16, .is_elementwise = true, .converts_type = true);
LAMINA_DEFINE_LAYER(FakeQuantization, .is_elementwise = true);

}  // namespace lamina
