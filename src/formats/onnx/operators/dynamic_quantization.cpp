// Products of integers whose scales a run supplies. They become the same few layers whether or not
// ONNX Runtime's optimiser has fused them, and one pass recognises those.

#include "lamina/layers/compressed.h"
#include "lamina/layers/matrix.h"
#include "onnx/operators/codes.h"
#include "onnx/operators/translators.h"

namespace lamina::onnx {
namespace {

Values dynamic_quantize_linear(const Operator& op) {
  return add_multi(DynamicQuantize{}, {widened(op[0])});
}

Value less_zero_point(Value x, Value zero) {
  return zero.is_present() ? cast(x, DataType::Int32) - cast(zero, DataType::Int32)
                           : cast(x, DataType::Int32);
}

Values matmul_integer(const Operator& op) {
  return {integer_product(op[0], op[1], op.optional(2), op.optional(3))};
}

Values conv_integer(const Operator& op) {
  const Value weight_zero = op.has(3) ? along(op[3], 0, op[1].rank()) : Value();
  return {convolve(op, less_zero_point(op[0], op.optional(2)), less_zero_point(op[1], weight_zero),
                   {})};
}

/// Each factor is its codes, its scale and its zero point.
Value scaled_product(const Values& a, const Values& b, Value bias) {
  for (const auto& [parameter, role] : {std::pair{b[1], "b_scale"}, {b[2], "b_zero_point"}}) {
    if (parameter.is_present() && parameter.rank() == 1 && parameter.elements() != 1)
      require_elements(parameter, role, b[0].extent(-1));
  }
  const Value y = cast(integer_product(a[0], b[0], a[2], b[2]), DataType::Float32) *
                  (widened(a[1]) * widened(b[1]));
  return cast(bias.is_present() ? y + widened(bias) : y, b[1].type());
}

Values dynamic_quantize_matmul(const Operator& op) {
  return {
      scaled_product(dynamic_quantize_linear(op), {op[1], op[2], op.optional(3)}, op.optional(4))};
}

Values matmul_integer_to_float(const Operator& op) {
  return {scaled_product({op[0], op[2], op.optional(4)}, {op[1], op[3], op.optional(5)},
                         op.optional(6))};
}

constexpr Translator kDynamicQuantizationTranslators[] = {
    {"ConvInteger", conv_integer, "x w x_zero_point w_zero_point", kConvAttributes},
    {"DynamicQuantizeLinear", dynamic_quantize_linear, "x"},
    {"MatMulInteger", matmul_integer, "A B a_zero_point b_zero_point"},
    {"com.microsoft.DynamicQuantizeMatMul", dynamic_quantize_matmul,
     "A B b_scale b_zero_point bias"},
    {"com.microsoft.MatMulIntegerToFloat", matmul_integer_to_float,
     "A B a_scale b_scale a_zero_point b_zero_point bias"},
};

}  // namespace

Value integer_product(Value a, Value b, Value a_zero, Value b_zero) {
  const auto is_simple = [](Value zero) { return !zero.is_present() || zero.rank() <= 1; };
  return promoted_product(a, b, [&](Value left, Value right) {
    if (is_simple(a_zero) && is_simple(b_zero))
      return add_layer(MatMulInteger{}, {left, right, a_zero, b_zero});
    const bool by_row = a_zero.is_present() && a_zero.rank() == 1;
    return matmul(less_zero_point(left, by_row ? unsqueeze(a_zero, 1) : a_zero),
                  less_zero_point(right, b_zero));
  });
}

Translators dynamic_quantization_translators() { return kDynamicQuantizationTranslators; }

}  // namespace lamina::onnx
