// Products into which ONNX Runtime's optimiser has merged a neighbour.

#include <algorithm>
#include <array>

#include "core/strings.h"
#include "lamina/layers/matrix.h"
#include "onnx/operators/translators.h"

namespace lamina::onnx {
namespace {

/// Applies the operator that the attribute `activation` names. Its own attributes are either
/// `activation_params` in order, or have `activation_` before their names.
Value fused_activation(const Operator& op, Value x) {
  if (!op.has("activation")) return x;
  constexpr std::array<std::string_view, 12> kActivations{
      "Clip", "Elu",     "HardSigmoid", "HardSwish", "LeakyRelu", "Relu",
      "Selu", "Sigmoid", "Softplus",    "Softsign",  "Tanh",      "ThresholdedRelu"};
  const std::string_view name = op.text("activation");
  if (std::ranges::count(kActivations, name) == 0)
    throw Untranslatable{fmt::format("attribute 'activation' is {}", quote(name))};
  ResolvedNode node{find_translator(name), op.opset(), {}, {true}, op.limits(), op.ordinal()};
  const std::vector<float> listed = op.reals("activation_params");
  for (size_t index = 0; const std::string_view parameter : words(node.translator->attributes)) {
    const std::string prefixed = fmt::format("activation_{}", parameter);
    if (index >= listed.size() && !op.has(prefixed)) continue;
    Attribute& attribute = node.attributes.emplace_back();
    attribute.name = parameter;
    attribute.kind = Attribute::Kind::Float;
    attribute.reals = {index < listed.size() ? listed[index++] : op.real(prefixed, 0)};
  }
  return expand(node, op.graph(), {x})[0];
}

Values fused_conv(const Operator& op) {
  const Value y = convolve(op, op[0], op[1], op.optional(2));
  return {fused_activation(op, op.has(3) ? y + op[3] : y)};
}

Values fused_gemm(const Operator& op) {
  return {fused_activation(op, find_translator("Gemm")->expand(op)[0])};
}

Values fused_matmul(const Operator& op) {
  const auto operand = [&](size_t slot, std::string_view moves_batch) {
    return op.flag(moves_batch) && op[slot].rank() > 2 ? move_axis(op[slot], 0, -2) : op[slot];
  };
  const BatchMatMul layer{.transpose_a = op.flag("transA") && op[0].rank() > 1,
                          .transpose_b = op.flag("transB") && op[1].rank() > 1};
  const Value y = promoted_product(operand(0, "transBatchA"), operand(1, "transBatchB"),
                                   [&](Value a, Value b) { return add_layer(layer, {a, b}); });
  return {scaled(y, op.real("alpha", 1))};
}

constexpr Translator kFusedProductsTranslators[] = {
    {"com.microsoft.FusedConv", fused_conv, "X W B Z",
     "activation activation_params auto_pad dilations group kernel_shape pads strides"},
    {"com.microsoft.FusedGemm", fused_gemm, "A B C",
     "activation activation_alpha activation_beta activation_gamma alpha beta transA transB"},
    {"com.microsoft.FusedMatMul", fused_matmul, "A B",
     "alpha transA transB transBatchA transBatchB"},
};

}  // namespace

Translators fused_products_translators() { return kFusedProductsTranslators; }

}  // namespace lamina::onnx
