// Functions of single elements, and conversions.

#include "lamina/layers/elementwise.h"

#include "lamina/backend/quantized.h"
#include "lamina/layers/conversion.h"
#include "opencl/layers/fusion.h"
#include "opencl/layers/table.h"

namespace lamina::opencl {
namespace {

/// A kernel on the frame of kernels/elementwise.cl.
Variant elementwise(std::string_view kernel, const TensorInfo& output, bool is_wide) {
  return {{kernel, size_of(output.type), is_wide ? " -DWIDE" : ""},
          output.elements() / (is_wide ? kTileChannels : 1)};
}

void lower_lookup(Builder& builder) {
  const Operation& operation = builder.operation();
  builder.look_up(lookup_table(operation), operation.output().shape.elements(), builder.input(0),
                  builder.output());
}

void lower_unary(Builder& builder) {
  const TensorInfo& output = builder.operation().output();
  if (output.is_quantized()) return lower_lookup(builder);
  const Layer& layer = builder.operation().layer();
  UnaryArguments arguments{-1, -1, 0, 0};
  if (const auto* activation = layer.get_if<Activation>()) {
    arguments = {static_cast<int>(activation->function), -1, activation->a, activation->b};
  } else if (const auto* unary = layer.get_if<ElementwiseUnary>()) {
    arguments.operation = static_cast<int>(unary->operation);
  }
  builder.launch({elementwise("unary", output, output.elements() % kTileChannels == 0)}, arguments,
                 {builder.output(), builder.input(0)});
}

void lower_binary(Builder& builder) {
  const Operation& operation = builder.operation();
  const auto* binary = operation.layer().get_if<ElementwiseBinary>();
  const TensorInfo& output = operation.output();
  const float a = operation.input(0).quantization.scale();
  const float b = operation.input(1).quantization.scale();
  const float y = output.quantization.scale();
  // The other operations work on real values, and divide by the output's scale afterwards.
  const bool works_in_steps = binary == nullptr || binary->operation == BinaryOperation::Add ||
                              binary->operation == BinaryOperation::Sub;
  const BinaryArguments arguments{
      .operation = binary != nullptr ? static_cast<int>(binary->operation) : -1,
      .loops = loops_of(broadcast_walk(operation)),
      .a_factor = works_in_steps ? a / y : a,
      .b_factor = works_in_steps ? b / y : b,
      .product_factor = product_scale(a, b, y),
      .output_scale = y,
      .a = format_of(operation.input(0)),
      .b = format_of(operation.input(1)),
      .output = fuse_clamps(builder)};
  const bool divides =
      output.is_quantized() && !works_in_steps && binary->operation != BinaryOperation::Mul;
  const bool is_wide = !divides && arguments.loops.count[0] % kTileChannels == 0;
  builder.launch({elementwise("binary", output, is_wide)}, arguments,
                 {builder.output(), builder.input(0), builder.input(1)});
}

void lower_conversion(Builder& builder) {
  const TensorInfo& from = builder.operation().input(0);
  const TensorInfo& to = builder.operation().output();
  if (from.is_quantized() && to.is_quantized()) return lower_lookup(builder);
  const TensorInfo& bytes = from.is_quantized() ? from : to;
  const ConvertArguments arguments{static_cast<int>(size_of(from.type)),
                                   static_cast<int>(size_of(to.type)), bytes.quantization.scale(),
                                   format_of(bytes)};
  builder.launch("convert", DataType::UInt8, to.shape.elements(), arguments,
                 {builder.output(), builder.input(0)});
}

}  // namespace

void add_elementwise_layers(LayerTable& table) {
  const Rule float_function =
      for_floats(field_in("operation", {"Abs", "Neg", "Sign", "Square", "Sqrt", "Rsqrt",
                                        "Reciprocal", "Exp", "Log", "Erf", "Ceil", "Round"}));
  const Rule arithmetic = field_in(
      "operation", {"Add", "Sub", "Mul", "Div", "Maximum", "Minimum", "SquaredDifference"});
  table.add<Activation, Floor>(takes_reals(), lower_unary);
  table.add<ElementwiseUnary>(takes_reals() + std::vector{float_function}, lower_unary);
  table.add<ElementwiseBinary>(takes_reals() + std::vector{arithmetic}, lower_binary);
  table.add<Prelu>(takes_reals(), lower_binary);
  table.add<Quantize, Dequantize, ConvertFp16ToFp32, ConvertFp32ToFp16>(
      takes_reals() + takes_reals(output(0)), lower_conversion);
}

}  // namespace lamina::opencl
