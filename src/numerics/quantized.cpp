#include "lamina/backend/quantized.h"

#include <algorithm>
#include <numbers>

#include "lamina/layers/conversion.h"
#include "lamina/layers/elementwise.h"

namespace lamina {
namespace {

/// NaN passes through, and `high` wins if the bounds cross.
double clamp(double x, double low, double high) { return std::min(std::max(x, low), high); }

double sigmoid(double x) { return 1 / (1 + std::exp(-x)); }

double activation_value(const Activation& layer, double x) {
  const double a = layer.a;
  const double b = layer.b;
  switch (layer.function) {
    case ActivationFunction::Relu:
      return std::max(x, 0.0);
    case ActivationFunction::Clamp:
      return clamp(x, a, b);
    case ActivationFunction::LeakyRelu:
      return x > 0 ? x : a * x;
    case ActivationFunction::Elu:
      return x > 0 ? x : a * std::expm1(x);
    case ActivationFunction::Linear:
      return (a * x) + b;
    case ActivationFunction::Sigmoid:
      return sigmoid(x);
    case ActivationFunction::HardSigmoid:
      return clamp((a * x) + b, 0, 1);
    case ActivationFunction::Tanh:
      return std::tanh(x);
    case ActivationFunction::ScaledTanh:
      return a * std::tanh(b * x);
    case ActivationFunction::Softplus:  // In a form that cannot overflow.
      return std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x)));
    case ActivationFunction::Swish:
      return x * sigmoid(x);
    case ActivationFunction::HardSwish:
      return x * clamp(x + 3, 0, 6) / 6;
    case ActivationFunction::Gelu:  // 1 + erf(t) = erfc(-t), which does not cancel.
      return x / 2 * std::erfc(-x / std::numbers::sqrt2);
    case ActivationFunction::GeluTanh:  // 1 + tanh(t) = 2 * sigmoid(2 * t), likewise.
      return x * sigmoid(2 * std::sqrt(2 / std::numbers::pi) * (x + (0.044715 * x * x * x)));
  }
  return x;
}

using Function = double (*)(double);

Function function_of(UnaryOperation operation) {
  using enum UnaryOperation;
  // clang-format off
  switch (operation) {
    case Abs: return [](double x) { return std::abs(x); };
    case Neg: return [](double x) { return -x; };
    case Sign: return [](double x) { return x > 0 || x < 0 ? std::copysign(1.0, x) : x; };
    case Square: return [](double x) { return x * x; };
    case Sqrt: return [](double x) { return std::sqrt(x); };
    case Rsqrt: return [](double x) { return 1 / std::sqrt(x); };
    case Reciprocal: return [](double x) { return 1 / x; };
    case Exp: return [](double x) { return std::exp(x); };
    case Log: return [](double x) { return std::log(x); };
    case Erf: return [](double x) { return std::erf(x); };
    case Ceil: return [](double x) { return std::ceil(x); };
    case Round: return [](double x) { return std::rint(x); };
    case Sin: return [](double x) { return std::sin(x); };
    case Cos: return [](double x) { return std::cos(x); };
    case Tan: return [](double x) { return std::tan(x); };
    case Asin: return [](double x) { return std::asin(x); };
    case Acos: return [](double x) { return std::acos(x); };
    case Atan: return [](double x) { return std::atan(x); };
    case Sinh: return [](double x) { return std::sinh(x); };
    case Cosh: return [](double x) { return std::cosh(x); };
    case Asinh: return [](double x) { return std::asinh(x); };
    case Acosh: return [](double x) { return std::acosh(x); };
    case Atanh: return [](double x) { return std::atanh(x); };
    case LogicalNot: return [](double x) { return x == 0 ? 1.0 : 0.0; };
    case BitwiseNot: break;
  }
  // clang-format on
  return [](double x) { return -x - 1; };
}

}  // namespace

double unary_value(const Layer& layer, double x) {
  if (const auto* activation = layer.get_if<Activation>()) return activation_value(*activation, x);
  if (layer.is<Floor>()) return std::floor(x);
  return function_of(layer.as<ElementwiseUnary>().operation)(x);
}

std::array<uint8_t, 256> lookup_table(const Operation& operation) {
  const TensorInfo& input = operation.input(0);
  const float input_scale = input.quantization.scale();
  const float output_scale = operation.output().quantization.scale();
  const Store store = Store::of(operation.output());
  std::array<uint8_t, 256> table{};
  for (size_t entry = 0; entry < table.size(); ++entry) {
    const auto byte = static_cast<uint8_t>(entry);
    const int32_t stored = input.type == DataType::Int8 ? static_cast<int8_t>(byte) : byte;
    const auto x = static_cast<float>(stored - input.quantization.zero_point());
    const float steps =
        operation.layer().is<Quantize>()
            ? x * (input_scale / output_scale)
            : static_cast<float>(unary_value(operation.layer(), x * input_scale)) / output_scale;
    table[entry] = static_cast<uint8_t>(store(steps));
  }
  return table;
}

}  // namespace lamina
