#include "lamina/layers/elementwise.h"

#include <algorithm>

#include "core/checked.h"
#include "lamina/layers/conversion.h"
#include "lamina/layers/reduction.h"
#include "tflite/operators/pieces.h"
#include "tflite/translators.h"

namespace lamina::tflite {
namespace {

Values of_one(Site& site, Layer layer) { return {site.compute(std::move(layer), {site.in(0)})}; }

Values of_two(Site& site, Layer layer) {
  return {activated(site, site.compute(std::move(layer), {site.in(0), site.in(1)}))};
}

template <ActivationFunction kFunction>
Values activation(Site& site) {
  return of_one(site, Activation{kFunction});
}

template <int kLow, int kHigh>
Values translate_clamp(Site& site) {
  return of_one(site, Activation{ActivationFunction::Clamp, kLow, kHigh});
}

template <UnaryOperation kOperation>
Values translate_unary(Site& site) {
  return of_one(site, ElementwiseUnary{kOperation});
}

template <BinaryOperation kOperation>
Values translate_binary(Site& site) {
  return of_two(site, ElementwiseBinary{kOperation});
}

template <ComparisonOperation kOperation>
Values comparison(Site& site) {
  return of_two(site, Comparison{kOperation});
}

template <LogicalOperation kOperation>
Values logical(Site& site) {
  return of_two(site, LogicalBinary{kOperation});
}

Values elu(Site& site) { return of_one(site, Activation{ActivationFunction::Elu, 1}); }

Values leaky_relu(Site& site) {
  return of_one(site, Activation{ActivationFunction::LeakyRelu, site.real_option("alpha")});
}

Values gelu(Site& site) {
  using enum ActivationFunction;
  return of_one(site, Activation{site.flag("approximate") ? GeluTanh : Gelu});
}

Values translate_floor(Site& site) { return of_one(site, Floor{}); }

Values prelu(Site& site) { return of_two(site, Prelu{}); }

Values stablehlo_and(Site& site) {
  if (site.info(0).type == DataType::Bool) return logical<LogicalOperation::And>(site);
  return translate_binary<BinaryOperation::BitwiseAnd>(site);
}

Values add_n(Site& site) {
  if (site.info(0).is_quantized()) refuse("its inputs are quantised");
  Value sum = site.in(0);
  for (size_t slot = 1, count = site.inputs().size(); slot < count; ++slot) {
    sum = sum + site.in(slot);
  }
  return {sum};
}

Values select_v2(Site& site) { return {site.compute(Select{}, site.inputs())}; }

/// Here a vector of conditions picks along the first axis instead of the last.
Values select(Site& site) {
  Value condition = site.in(0);
  if (const size_t rank = site.shape(1).rank(); site.shape(0).rank() == 1 && rank > 1) {
    Integers column(rank, 1);
    column[0] = -1;
    condition = reshape(condition, column);
  }
  return {site.compute(Select{}, {condition, site.in(1), site.in(2)})};
}

Values bucketize(Site& site) {
  const std::vector<double> boundaries = site.list_option("boundaries");
  if (!std::ranges::is_sorted(boundaries)) invalid("its boundaries are not in order");
  const DataType type =
      site.info(0).type == DataType::Float64 ? DataType::Float64 : DataType::Float32;
  const Value limits = constant(
      site.graph(), Tensor::of<double>({std::ssize(boundaries)}, boundaries).converted(type));
  return {add_layer(Bucketize{}, {cast(site.in(0), type), limits})};
}

constexpr Translator kElementwiseTranslators[] = {
    {"ABS", translate_unary<UnaryOperation::Abs>},
    {"ADD", translate_binary<BinaryOperation::Add>},
    {"ADD_N", add_n},
    {"ATAN2", translate_binary<BinaryOperation::Atan2>},
    {"BITWISE_XOR", translate_binary<BinaryOperation::BitwiseXor>},
    {"BUCKETIZE", bucketize},
    {"CEIL", translate_unary<UnaryOperation::Ceil>},
    {"COS", translate_unary<UnaryOperation::Cos>},
    {"DIV", translate_binary<BinaryOperation::Div>},
    {"ELU", elu},
    {"EQUAL", comparison<ComparisonOperation::Equal>},
    {"EXP", translate_unary<UnaryOperation::Exp>},
    {"FLOOR", translate_floor},
    {"FLOOR_DIV", translate_binary<BinaryOperation::FloorDiv>},
    {"FLOOR_MOD", translate_binary<BinaryOperation::FloorMod>},
    {"GELU", gelu},
    {"GREATER", comparison<ComparisonOperation::Greater>},
    {"GREATER_EQUAL", comparison<ComparisonOperation::GreaterOrEqual>},
    {"HARD_SWISH", activation<ActivationFunction::HardSwish>},
    {"LEAKY_RELU", leaky_relu},
    {"LESS", comparison<ComparisonOperation::Less>},
    {"LESS_EQUAL", comparison<ComparisonOperation::LessOrEqual>},
    {"LOG", translate_unary<UnaryOperation::Log>},
    {"LOGICAL_AND", logical<LogicalOperation::And>},
    {"LOGICAL_NOT", translate_unary<UnaryOperation::LogicalNot>},
    {"LOGICAL_OR", logical<LogicalOperation::Or>},
    {"LOGISTIC", activation<ActivationFunction::Sigmoid>},
    {"MAXIMUM", translate_binary<BinaryOperation::Maximum>},
    {"MINIMUM", translate_binary<BinaryOperation::Minimum>},
    {"MUL", translate_binary<BinaryOperation::Mul>},
    {"NEG", translate_unary<UnaryOperation::Neg>},
    {"NOT_EQUAL", comparison<ComparisonOperation::NotEqual>},
    {"POW", translate_binary<BinaryOperation::Power>},
    {"PRELU", prelu},
    {"RELU", activation<ActivationFunction::Relu>},
    {"RELU6", translate_clamp<0, 6>},
    {"RELU_0_TO_1", translate_clamp<0, 1>},
    {"RELU_N1_TO_1", translate_clamp<-1, 1>},
    {"RIGHT_SHIFT", translate_binary<BinaryOperation::ShiftRight>},
    {"ROUND", translate_unary<UnaryOperation::Round>},
    {"RSQRT", translate_unary<UnaryOperation::Rsqrt>},
    {"SELECT", select},
    {"SELECT_V2", select_v2},
    {"SIGN", translate_unary<UnaryOperation::Sign>},
    {"SIN", translate_unary<UnaryOperation::Sin>},
    {"SQRT", translate_unary<UnaryOperation::Sqrt>},
    {"SQUARE", translate_unary<UnaryOperation::Square>},
    {"SQUARED_DIFFERENCE", translate_binary<BinaryOperation::SquaredDifference>},
    {"STABLEHLO_ADD", translate_binary<BinaryOperation::Add>},
    {"STABLEHLO_AND", stablehlo_and},
    {"STABLEHLO_MAXIMUM", translate_binary<BinaryOperation::Maximum>},
    {"STABLEHLO_MINIMUM", translate_binary<BinaryOperation::Minimum>},
    {"STABLEHLO_MULTIPLY", translate_binary<BinaryOperation::Mul>},
    {"STABLEHLO_SHIFT_LEFT", translate_binary<BinaryOperation::ShiftLeft>},
    {"SUB", translate_binary<BinaryOperation::Sub>},
    {"TANH", activation<ActivationFunction::Tanh>},
};

}  // namespace

std::span<const Translator> elementwise_translators() { return kElementwiseTranslators; }

}  // namespace lamina::tflite
