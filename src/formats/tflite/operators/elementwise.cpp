#include "lamina/layers/elementwise.h"

#include <algorithm>

#include "core/checked.h"
#include "lamina/layers/conversion.h"
#include "lamina/layers/movement.h"
#include "lamina/layers/reduction.h"
#include "tflite/operators/pieces.h"
#include "tflite/translators.h"

namespace lamina::tflite {
namespace {

Tensors of_one(Site& site, Layer layer) { return {site.compute(std::move(layer), {site.in(0)})}; }

Tensors of_two(Site& site, Layer layer) {
  return {activated(site, site.compute(std::move(layer), {site.in(0), site.in(1)}))};
}

template <ActivationFunction kFunction>
Tensors activation(Site& site) {
  return of_one(site, Activation{kFunction});
}

template <int kLow, int kHigh>
Tensors clamp(Site& site) {
  return of_one(site, Activation{ActivationFunction::Clamp, kLow, kHigh});
}

template <UnaryOperation kOperation>
Tensors unary(Site& site) {
  return of_one(site, ElementwiseUnary{kOperation});
}

template <BinaryOperation kOperation>
Tensors binary(Site& site) {
  return of_two(site, ElementwiseBinary{kOperation});
}

template <ComparisonOperation kOperation>
Tensors comparison(Site& site) {
  return of_two(site, Comparison{kOperation});
}

template <LogicalOperation kOperation>
Tensors logical(Site& site) {
  return of_two(site, LogicalBinary{kOperation});
}

Tensors elu(Site& site) { return of_one(site, Activation{ActivationFunction::Elu, 1}); }

Tensors leaky_relu(Site& site) {
  return of_one(site, Activation{ActivationFunction::LeakyRelu, site.real_option("alpha")});
}

Tensors gelu(Site& site) {
  using enum ActivationFunction;
  return of_one(site, Activation{site.flag("approximate") ? GeluTanh : Gelu});
}

Tensors floor(Site& site) { return of_one(site, Floor{}); }

Tensors prelu(Site& site) { return of_two(site, Prelu{}); }

Tensors stablehlo_and(Site& site) {
  if (site.info(0).type == DataType::Bool) return logical<LogicalOperation::And>(site);
  return binary<BinaryOperation::BitwiseAnd>(site);
}

Tensors add_n(Site& site) {
  if (site.info(0).is_quantized()) refuse("its inputs are quantised");
  TensorId sum = site.in(0);
  for (size_t slot = 1, count = site.inputs().size(); slot < count; ++slot) {
    sum = arithmetic(site, BinaryOperation::Add, sum, site.in(slot));
  }
  return {sum};
}

Tensors select_v2(Site& site) { return {site.compute(Select{}, site.inputs())}; }

/// Here a vector of conditions picks along the first axis instead of the last.
Tensors select(Site& site) {
  TensorId condition = site.in(0);
  if (const size_t rank = site.shape(1).rank(); site.shape(0).rank() == 1 && rank > 1) {
    Integers column(rank, 1);
    column[0] = -1;
    condition = reshaped(site, condition, column);
  }
  return {site.compute(Select{}, {condition, site.in(1), site.in(2)})};
}

/// Counts the boundaries that each value reaches.
Tensors bucketize(Site& site) {
  const std::vector<double> boundaries = site.list_option("boundaries");
  if (!std::ranges::is_sorted(boundaries)) invalid("its boundaries are not in order");
  const DataType type =
      site.info(0).type == DataType::Float64 ? DataType::Float64 : DataType::Float32;
  const TensorId limits = site.graph().add_constant(
      Tensor::of<double>({std::ssize(boundaries)}, boundaries).converted(type));
  const TensorId column = site.add(Stack{-1}, {cast(site, site.in(0), type)});
  const TensorId reached = compare(site, ComparisonOperation::GreaterOrEqual, column, limits);
  return {site.add(Reduce{ReduceOperation::Sum, {-1}}, {cast(site, reached, DataType::Int32)})};
}

constexpr Translator kElementwiseTranslators[] = {
    {"ABS", unary<UnaryOperation::Abs>},
    {"ADD", binary<BinaryOperation::Add>},
    {"ADD_N", add_n},
    {"ATAN2", binary<BinaryOperation::Atan2>},
    {"BITWISE_XOR", binary<BinaryOperation::BitwiseXor>},
    {"BUCKETIZE", bucketize},
    {"CEIL", unary<UnaryOperation::Ceil>},
    {"COS", unary<UnaryOperation::Cos>},
    {"DIV", binary<BinaryOperation::Div>},
    {"ELU", elu},
    {"EQUAL", comparison<ComparisonOperation::Equal>},
    {"EXP", unary<UnaryOperation::Exp>},
    {"FLOOR", floor},
    {"FLOOR_DIV", binary<BinaryOperation::FloorDiv>},
    {"FLOOR_MOD", binary<BinaryOperation::FloorMod>},
    {"GELU", gelu},
    {"GREATER", comparison<ComparisonOperation::Greater>},
    {"GREATER_EQUAL", comparison<ComparisonOperation::GreaterOrEqual>},
    {"HARD_SWISH", activation<ActivationFunction::HardSwish>},
    {"LEAKY_RELU", leaky_relu},
    {"LESS", comparison<ComparisonOperation::Less>},
    {"LESS_EQUAL", comparison<ComparisonOperation::LessOrEqual>},
    {"LOG", unary<UnaryOperation::Log>},
    {"LOGICAL_AND", logical<LogicalOperation::And>},
    {"LOGICAL_NOT", unary<UnaryOperation::LogicalNot>},
    {"LOGICAL_OR", logical<LogicalOperation::Or>},
    {"LOGISTIC", activation<ActivationFunction::Sigmoid>},
    {"MAXIMUM", binary<BinaryOperation::Maximum>},
    {"MINIMUM", binary<BinaryOperation::Minimum>},
    {"MUL", binary<BinaryOperation::Mul>},
    {"NEG", unary<UnaryOperation::Neg>},
    {"NOT_EQUAL", comparison<ComparisonOperation::NotEqual>},
    {"POW", binary<BinaryOperation::Power>},
    {"PRELU", prelu},
    {"RELU", activation<ActivationFunction::Relu>},
    {"RELU6", clamp<0, 6>},
    {"RELU_0_TO_1", clamp<0, 1>},
    {"RELU_N1_TO_1", clamp<-1, 1>},
    {"RIGHT_SHIFT", binary<BinaryOperation::ShiftRight>},
    {"ROUND", unary<UnaryOperation::Round>},
    {"RSQRT", unary<UnaryOperation::Rsqrt>},
    {"SELECT", select},
    {"SELECT_V2", select_v2},
    {"SIGN", unary<UnaryOperation::Sign>},
    {"SIN", unary<UnaryOperation::Sin>},
    {"SQRT", unary<UnaryOperation::Sqrt>},
    {"SQUARE", unary<UnaryOperation::Square>},
    {"SQUARED_DIFFERENCE", binary<BinaryOperation::SquaredDifference>},
    {"STABLEHLO_ADD", binary<BinaryOperation::Add>},
    {"STABLEHLO_AND", stablehlo_and},
    {"STABLEHLO_MAXIMUM", binary<BinaryOperation::Maximum>},
    {"STABLEHLO_MINIMUM", binary<BinaryOperation::Minimum>},
    {"STABLEHLO_MULTIPLY", binary<BinaryOperation::Mul>},
    {"STABLEHLO_SHIFT_LEFT", binary<BinaryOperation::ShiftLeft>},
    {"SUB", binary<BinaryOperation::Sub>},
    {"TANH", activation<ActivationFunction::Tanh>},
};

}  // namespace

std::span<const Translator> elementwise_translators() { return kElementwiseTranslators; }

}  // namespace lamina::tflite
