#include <cmath>

#include "onnx/operators/translators.h"

namespace lamina::onnx {
namespace {

using enum ActivationFunction;

template <ActivationFunction kFunction>
Values plain(const Operator& op) {
  return {activate(kFunction, op[0])};
}

Values leaky_relu(const Operator& op) {
  return {activate(LeakyRelu, op[0], op.real("alpha", 0.01F))};
}

Values prelu(const Operator& op) { return {add_layer(Prelu{}, {op[0], op[1]})}; }

Values elu(const Operator& op) { return {activate(Elu, op[0], op.real("alpha", 1))}; }

Values selu(const Operator& op) {
  return {activate(Elu, op[0], op.real("alpha", 1.6732632F)) * op.real("gamma", 1.050701F)};
}

Values celu(const Operator& op) {
  const float alpha = op.real("alpha", 1);
  return {where(op[0] > 0, op[0], (unary(UnaryOperation::Exp, op[0] / alpha) - 1) * alpha)};
}

Values hard_sigmoid(const Operator& op) {
  return {activate(HardSigmoid, op[0], op.real("alpha", 0.2F), op.real("beta", 0.5F))};
}

Values thresholded_relu(const Operator& op) {
  return {where(op[0] > op.real("alpha", 1), op[0], 0)};
}

Values softsign(const Operator& op) { return {op[0] / (unary(UnaryOperation::Abs, op[0]) + 1)}; }

Values mish(const Operator& op) { return {op[0] * activate(Tanh, activate(Softplus, op[0]))}; }

Values shrink(const Operator& op) {
  const Value x = is_float(op[0].type()) ? op[0] : cast(op[0], DataType::Float64);
  const float threshold = op.real("lambd", 0.5F);
  const float bias = op.real("bias", 0);
  return {cast(where(x < -threshold, x + bias, where(x > threshold, x - bias, 0)), op[0].type())};
}

Values gelu(const Operator& op) {
  return {activate(op.choice("approximate", {"none", "tanh"}) == 0 ? Gelu : GeluTanh, op[0])};
}

/// With an optional bias.
template <ActivationFunction kFunction>
Values biased(const Operator& op) {
  return {activate(kFunction, op.has(1) ? op[0] + op[1] : op[0])};
}

Value self_gated(Value x, float alpha) {
  return alpha == 1 ? activate(Swish, x) : x * activate(Sigmoid, x * alpha);
}

Values swish(const Operator& op) { return {self_gated(op[0], op.real("alpha", 1))}; }

Values quick_gelu(const Operator& op) { return {self_gated(op[0], op.real("alpha", 1.702F))}; }

template <Values (*kGate)(const Operator&)>
Values gated(const Operator& op) {
  return {kGate(op)[0] * op[1]};
}

/// The bound as the Clamp layer holds it, unless it varies or a float cannot hold it exactly.
std::optional<float> fixed_bound(Value bound, float open) {
  if (!bound.is_present()) return open;
  if (!bound.is_constant() || !is_float(bound.type()) || bound.type() == DataType::Float64)
    return {};
  const auto value = static_cast<float>(bound.real());
  return std::isnan(value) ? std::nullopt : std::optional(value);
}

Values clip(const Operator& op) {
  constexpr float kOpen = std::numeric_limits<float>::infinity();
  const std::optional<float> low = fixed_bound(op.optional(1), op.real("min", -kOpen));
  const std::optional<float> high = fixed_bound(op.optional(2), op.real("max", kOpen));
  Value x = op[0];
  if (low && high) return {activate(Clamp, x, *low, *high)};
  if (op.has(1)) x = maximum(x, as_scalar(op[1], "min"));
  return {op.has(2) ? minimum(x, as_scalar(op[2], "max")) : x};
}

Values dropout(const Operator& op) {
  const DataType mask_type = op.opset() < 10 ? op[0].type() : DataType::Bool;
  return {op[0], op.wants(1) ? filled(op.graph(), mask_type, op[0].shape(), 1) : Value()};
}

constexpr Translator kActivationTranslators[] = {
    {"Celu", celu, "X", "alpha", kWidens},
    {"Clip", clip, "input min max", "min max"},
    {"Dropout", dropout, "data ratio training_mode", "ratio seed"},
    {"Elu", elu, "X", "alpha"},
    {"GeGLU", gated<gelu>, "A B", "approximate", kWidens},
    {"Gelu", gelu, "X", "approximate"},
    {"HardSigmoid", hard_sigmoid, "X", "alpha beta"},
    {"HardSwish", plain<HardSwish>, "X"},
    {"LeakyRelu", leaky_relu, "X", "alpha"},
    {"Mish", mish, "X", "", kWidens},
    {"PRelu", prelu, "X slope"},
    {"Relu", plain<Relu>, "X"},
    {"Selu", selu, "X", "alpha gamma", kWidens},
    {"Shrink", shrink, "input", "bias lambd"},
    {"Sigmoid", plain<Sigmoid>, "X"},
    {"Softplus", plain<Softplus>, "X"},
    {"Softsign", softsign, "input", "", kWidens},
    {"SwiGLU", gated<swish>, "A B", "alpha", kWidens},
    {"Swish", swish, "X", "alpha", kWidens},
    {"Tanh", plain<Tanh>, "input"},
    {"ThresholdedRelu", thresholded_relu, "X", "alpha"},
    {"com.microsoft.BiasGelu", biased<Gelu>, "A B", "", kWidens},
    {"com.microsoft.FastGelu", biased<GeluTanh>, "X bias", "", kWidens},
    {"com.microsoft.Gelu", plain<Gelu>, "X"},
    {"com.microsoft.QuickGelu", quick_gelu, "X", "alpha", kWidens},
};

}  // namespace

Translators activation_translators() { return kActivationTranslators; }

}  // namespace lamina::onnx
