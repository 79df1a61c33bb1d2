#include "lamina/layers/conversion.h"
#include "onnx/operators/translators.h"

namespace lamina::onnx {
namespace {

using Binary = BinaryOperation;
using Unary = UnaryOperation;

template <Unary kOperation>
Values unary_row(const Operator& op) {
  return {unary(kOperation, op[0])};
}

template <Binary kOperation>
Values binary_row(const Operator& op) {
  return {binary(kOperation, op[0], op[1])};
}

template <ComparisonOperation kOperation>
Values comparison_row(const Operator& op) {
  return {add_layer(Comparison{kOperation}, {op[0], op[1]})};
}

template <LogicalOperation kOperation>
Values logical_row(const Operator& op) {
  return {add_layer(LogicalBinary{kOperation}, {op[0], op[1]})};
}

template <Binary kOperation>
Values variadic_row(const Operator& op) {
  Value result = op[0];
  for (size_t slot = 1; slot < op.inputs().size(); ++slot)
    result = binary(kOperation, result, op[slot]);
  return {result};
}

Values mean(const Operator& op) {
  return {variadic_row<Binary::Add>(op)[0] / static_cast<double>(op.inputs().size())};
}

Values floor_row(const Operator& op) { return {floor(op[0])}; }

Values erf(const Operator& op) {
  const Value x = is_float(op[0].type()) ? op[0] : cast(op[0], DataType::Float64);
  return {cast(unary(Unary::Erf, x), op[0].type())};
}

Values mod(const Operator& op) {
  return {binary(op.flag("fmod") ? Binary::Mod : Binary::FloorMod, op[0], op[1])};
}

Values power(const Operator& op) {
  const DataType type = op[0].type();
  const DataType common = !is_float(type) && is_float(op[1].type()) ? DataType::Float64 : type;
  return {cast(binary(Binary::Power, cast(op[0], common), cast(op[1], common)), type)};
}

Values bit_shift(const Operator& op) {
  if (!op.has("direction")) invalid("attribute 'direction' is missing");
  const bool is_left = op.choice("direction", {"LEFT", "RIGHT"}) == 0;
  return {binary(is_left ? Binary::ShiftLeft : Binary::ShiftRight, op[0], op[1])};
}

// In the next two, the rounding error of `u` cancels in the quotient.

Values log1p(const Operator& op) {
  const Value x = op[0];
  const Value u = x + 1;
  const Value log = unary(Unary::Log, u);
  const Value kept = u - 1;
  return {where(equal(kept, 0), x, where(equal(kept, x), log, log * (x / kept)))};
}

Values expm1(const Operator& op) {
  const Value x = op[0];
  const Value u = unary(Unary::Exp, x);
  const Value near_zero = where(equal(u, 1), x, (u - 1) * (x / unary(Unary::Log, u)));
  return {where(unary(Unary::Abs, x) < 1, near_zero, u - 1)};
}

Values is_nan(const Operator& op) { return {not_equal(op[0], op[0])}; }

Values is_inf(const Operator& op) {
  const bool positive = op.flag("detect_positive", true);
  const bool negative = op.flag("detect_negative", true);
  if (positive && negative) return {equal(unary(Unary::Abs, op[0]), kInfinity)};
  if (positive || negative) return {equal(op[0], positive ? kInfinity : -kInfinity)};
  return {filled(op.graph(), DataType::Bool, op[0].shape(), 0)};
}

Values where_row(const Operator& op) { return {where(op[0], op[1], op[2])}; }

Values cast_row(const Operator& op) { return {cast(op[0], op.type("to"))}; }

Values cast_like(const Operator& op) { return {cast(op[0], op[1].type())}; }

Values bit_cast(const Operator& op) {
  const DataType type = op.type("to");
  if (size_of(type) != size_of(op[0].type())) {
    invalid("{} and {} differ in width", to_string(op[0].type()), to_string(type));
  }
  return {add_layer(Bitcast{type}, {op[0]})};
}

constexpr Translator kArithmeticTranslators[] = {
    {"Abs", unary_row<Unary::Abs>, "X"},
    {"Acos", unary_row<Unary::Acos>, "input"},
    {"Acosh", unary_row<Unary::Acosh>, "input"},
    {"Add", binary_row<Binary::Add>, "A B"},
    {"And", logical_row<LogicalOperation::And>, "A B"},
    {"Asin", unary_row<Unary::Asin>, "input"},
    {"Asinh", unary_row<Unary::Asinh>, "input"},
    {"Atan", unary_row<Unary::Atan>, "input"},
    {"Atanh", unary_row<Unary::Atanh>, "input"},
    {"BitCast", bit_cast, "input", "to"},
    {"BitShift", bit_shift, "X Y", "direction"},
    {"BitwiseAnd", binary_row<Binary::BitwiseAnd>, "A B"},
    {"BitwiseNot", unary_row<Unary::BitwiseNot>, "X"},
    {"BitwiseOr", binary_row<Binary::BitwiseOr>, "A B"},
    {"BitwiseXor", binary_row<Binary::BitwiseXor>, "A B"},
    {"Cast", cast_row, "input", "to saturate round_mode"},
    {"CastLike", cast_like, "input target_type", "saturate round_mode"},
    {"Ceil", unary_row<Unary::Ceil>, "X"},
    {"Cos", unary_row<Unary::Cos>, "input"},
    {"Cosh", unary_row<Unary::Cosh>, "input"},
    {"Div", binary_row<Binary::Div>, "A B"},
    {"Equal", comparison_row<ComparisonOperation::Equal>, "A B"},
    {"Erf", erf, "input"},
    {"Exp", unary_row<Unary::Exp>, "input"},
    {"Expm1", expm1, "input", "", kWidens},
    {"Floor", floor_row, "X"},
    {"Greater", comparison_row<ComparisonOperation::Greater>, "A B"},
    {"GreaterOrEqual", comparison_row<ComparisonOperation::GreaterOrEqual>, "A B"},
    {"IsInf", is_inf, "X", "detect_negative detect_positive"},
    {"IsNaN", is_nan, "X"},
    {"Less", comparison_row<ComparisonOperation::Less>, "A B"},
    {"LessOrEqual", comparison_row<ComparisonOperation::LessOrEqual>, "A B"},
    {"Log", unary_row<Unary::Log>, "input"},
    {"Log1p", log1p, "input", "", kWidens},
    {"Max", variadic_row<Binary::Maximum>, "data..."},
    {"Mean", mean, "data...", "", kWidens},
    {"Min", variadic_row<Binary::Minimum>, "data..."},
    {"Mod", mod, "A B", "fmod"},
    {"Mul", binary_row<Binary::Mul>, "A B"},
    {"Neg", unary_row<Unary::Neg>, "X"},
    {"Not", unary_row<Unary::LogicalNot>, "X"},
    {"Or", logical_row<LogicalOperation::Or>, "A B"},
    {"Pow", power, "X Y"},
    {"Reciprocal", unary_row<Unary::Reciprocal>, "X"},
    {"Round", unary_row<Unary::Round>, "X"},
    {"Sign", unary_row<Unary::Sign>, "input"},
    {"Sin", unary_row<Unary::Sin>, "input"},
    {"Sinh", unary_row<Unary::Sinh>, "input"},
    {"Sqrt", unary_row<Unary::Sqrt>, "X"},
    {"Sub", binary_row<Binary::Sub>, "A B"},
    {"Sum", variadic_row<Binary::Add>, "data..."},
    {"Tan", unary_row<Unary::Tan>, "input"},
    {"Where", where_row, "condition X Y"},
    {"Xor", logical_row<LogicalOperation::Xor>, "A B"},
};

}  // namespace

Translators arithmetic_translators() { return kArithmeticTranslators; }

}  // namespace lamina::onnx
