// The stages of the elementwise layers with several inputs. docs/numerics.md has the quantised
// formulas.
#include <algorithm>
#include <cmath>

#include "cpu/simd/binary.h"
#include "cpu/simd/integers.h"
#include "cpu/simd/logic.h"
#include "cpu/workloads/registrar.h"
#include "cpu/workloads/stages.h"
#include "lamina/backend/quantized.h"
#include "numerics/clamp.h"

namespace lamina::cpu {
namespace {

float scale_of(const TensorInfo& info) { return info.quantization.scale(); }

/// The furthest that a code can lie from its zero point.
float reach_of(const TensorInfo& info) {
  const CodeFormat format = code_format(info);
  return std::max(-format.low, format.high);
}

/// One stage for a whole formula, unless its results could be too large before they are clamped.
std::optional<Pass::Value> add_code_pair(Pass& pass, const Operation& operation,
                                         CodeFormula formula, std::array<float, 2> factors,
                                         Pass::Value a, Pass::Value b) {
  const TensorInfo& first = operation.input(0);
  const TensorInfo& second = operation.input(1);
  const TensorInfo& output = operation.output();
  const float second_term = reach_of(second) * (formula == CodeFormula::Sum ? 1 : reach_of(first));
  if (!(reach_of(first) * factors[0] + second_term * std::abs(factors[1]) < kLargestCodeResult)) {
    return std::nullopt;
  }
  const CodePair pair{code_format(first), code_format(second), code_format(output), factors[0],
                      factors[1]};
  const CodePairKernel kernel = code_pair_kernel(pass.set(), formula, size_of(output.type));
  return pass.stage([kernel, pair](const Pass::Operands& in, void* to,
                                   size_t count) { kernel(in[0], in[1], pair, to, count); },
                    {a, b}, output.type);
}

float product_factor(const Operation& operation) {
  return product_scale(scale_of(operation.input(0)), scale_of(operation.input(1)),
                       scale_of(operation.output()));
}

float input_factor(const Operation& operation, size_t slot) {
  return scale_of(operation.input(slot)) / scale_of(operation.output());
}

}  // namespace

Pass::Value LayerStages::binary(Value a, Value b) const {
  const BinaryOperation operation = operation_.as<ElementwiseBinary>().operation;
  const TensorInfo& output = operation_.output();
  return output.is_quantized() ? quantized_binary(operation, a, b)
                               : plain_binary(operation, a, b, output.type);
}

Pass::Value LayerStages::plain_binary(BinaryOperation operation, Value a, Value b,
                                      DataType type) const {
  using enum BinaryOperation;
  constexpr size_t kHardWork = 6;
  const bool is_hard = operation == FloorDiv || operation == Mod || operation == FloorMod ||
                       operation == Atan2 || (operation == Div && !is_float(type));
  return pair(
      is_float(type) ? float_kernel(set_, type, operation) : integer_kernel(set_, type, operation),
      a, b, type, is_hard ? kHardWork : 1);
}

Pass::Value LayerStages::quantized_binary(BinaryOperation operation, Value a, Value b) const {
  using enum BinaryOperation;
  using enum DataType;
  if (operation == Add || operation == Sub) return quantized_sum(operation == Add ? 1 : -1, a, b);
  if (operation == Mul) return quantized_product(a, b);
  const TensorInfo& output = operation_.output();
  if ((operation == Maximum || operation == Minimum) &&
      have_same_codes(operation_.input(0), output) &&
      have_same_codes(operation_.input(1), output)) {
    return plain_binary(operation, a, b, output.type);
  }
  // The float32 kernels of these two are not correctly rounded.
  const DataType type = operation == Power || operation == Atan2 ? Float64 : Float32;
  const Value x = cast(dequantize(a, operation_.input(0)), Float32, type);
  const Value y = cast(dequantize(b, operation_.input(1)), Float32, type);
  // The formula rounds this quotient to float32 first.
  if (operation == FloorDiv)
    return quantize(function(floor_kernel(set_), plain_binary(Div, x, y, type)));
  return quantize(cast(plain_binary(operation, x, y, type), type, Float32));
}

Pass::Value LayerStages::quantized_sum(float sign, Value a, Value b) const {
  const std::array factors{input_factor(operation_, 0), sign * input_factor(operation_, 1)};
  if (const auto sum = add_code_pair(pass_, operation_, CodeFormula::Sum, factors, a, b))
    return *sum;
  const Value x = decode(a, operation_.input(0), factors[0]);
  const Value y = decode(b, operation_.input(1), factors[1]);
  return store(plain_binary(BinaryOperation::Add, x, y, DataType::Float32), 1);
}

Pass::Value LayerStages::quantized_product(Value a, Value b) const {
  const float factor = product_factor(operation_);
  if (const auto product =
          add_code_pair(pass_, operation_, CodeFormula::Product, {0, factor}, a, b)) {
    return *product;
  }
  const Value x = decode(a, operation_.input(0), 1);
  const Value y = decode(b, operation_.input(1), 1);
  return store(plain_binary(BinaryOperation::Mul, x, y, DataType::Float32), factor);
}

Pass::Value LayerStages::prelu(Value x, Value slope) const {
  const TensorInfo& input = operation_.input(0);
  const DataType type = input.type;
  if (is_float(type)) return pair(float_prelu_kernel(set_, type), x, slope, type);
  if (!input.is_quantized()) return pair(integer_prelu_kernel(set_, type), x, slope, type);
  const std::array factors{input_factor(operation_, 0), product_factor(operation_)};
  if (const auto result = add_code_pair(pass_, operation_, CodeFormula::Prelu, factors, x, slope)) {
    return *result;
  }
  const Value is_negative = pair(comparison_kernel(set_, type, ComparisonOperation::Less), x,
                                 scalar(type, input.quantization.zero_point()), DataType::Bool);
  const Value product = quantized_product(x, slope);
  return select(is_negative, product, requantize(x, input), type);
}

Pass::Value LayerStages::comparison(Value a, Value b) const {
  const TensorInfo& first = operation_.input(0);
  const TensorInfo& second = operation_.input(1);
  DataType type = first.type;
  if (type == DataType::Bool) {
    type = DataType::UInt8;
    a = cast(a, first.type, type);
    b = cast(b, first.type, type);
  } else if (first.is_quantized() && !have_same_codes(first, second)) {
    type = DataType::Float32;
    a = dequantize(a, first);
    b = dequantize(b, second);
  }
  return pair(comparison_kernel(set_, type, operation_.as<Comparison>().operation), a, b,
              DataType::Bool);
}

Pass::Value LayerStages::select(Value condition, Value if_true, Value if_false,
                                DataType type) const {
  const SelectKernel kernel = select_kernel(set_, size_of(type));
  return pass_.stage([kernel](const Pass::Operands& in, void* to,
                              size_t count) { kernel(in[0], in[1], in[2], to, count); },
                     {condition, if_true, if_false}, type);
}

}  // namespace lamina::cpu
