#include "lamina/layers/conversion.h"
#include "onnx/operators/translators.h"

namespace lamina::onnx {
namespace {

using Binary = BinaryOperation;
using Unary = UnaryOperation;

template <Unary kOperation>
Values translate_unary(const Operator& op) {
  return {unary(kOperation, op[0])};
}

template <Binary kOperation>
Values translate_binary(const Operator& op) {
  return {binary(kOperation, op[0], op[1])};
}

template <ComparisonOperation kOperation>
Values translate_comparison(const Operator& op) {
  return {add_layer(Comparison{kOperation}, {op[0], op[1]})};
}

template <LogicalOperation kOperation>
Values translate_logical(const Operator& op) {
  return {add_layer(LogicalBinary{kOperation}, {op[0], op[1]})};
}

template <Binary kOperation>
Values translate_variadic(const Operator& op) {
  Value result = op[0];
  for (size_t slot = 1; slot < op.inputs().size(); ++slot)
    result = binary(kOperation, result, op[slot]);
  return {result};
}

Values mean(const Operator& op) {
  return {translate_variadic<Binary::Add>(op)[0] / static_cast<double>(op.inputs().size())};
}

Values translate_floor(const Operator& op) { return {floor(op[0])}; }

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

Values translate_where(const Operator& op) { return {where(op[0], op[1], op[2])}; }

Values translate_cast(const Operator& op) { return {cast(op[0], op.type("to"))}; }

Values cast_like(const Operator& op) { return {cast(op[0], op[1].type())}; }

Values bit_cast(const Operator& op) {
  const DataType type = op.type("to");
  if (size_of(type) != size_of(op[0].type())) {
    invalid("{} and {} differ in width", to_string(op[0].type()), to_string(type));
  }
  return {add_layer(Bitcast{type}, {op[0]})};
}

constexpr Translator kArithmeticTranslators[] = {
    {"Abs", translate_unary<Unary::Abs>, "X"},
    {"Acos", translate_unary<Unary::Acos>, "input"},
    {"Acosh", translate_unary<Unary::Acosh>, "input"},
    {"Add", translate_binary<Binary::Add>, "A B"},
    {"And", translate_logical<LogicalOperation::And>, "A B"},
    {"Asin", translate_unary<Unary::Asin>, "input"},
    {"Asinh", translate_unary<Unary::Asinh>, "input"},
    {"Atan", translate_unary<Unary::Atan>, "input"},
    {"Atanh", translate_unary<Unary::Atanh>, "input"},
    {"BitCast", bit_cast, "input", "to"},
    {"BitShift", bit_shift, "X Y", "direction"},
    {"BitwiseAnd", translate_binary<Binary::BitwiseAnd>, "A B"},
    {"BitwiseNot", translate_unary<Unary::BitwiseNot>, "X"},
    {"BitwiseOr", translate_binary<Binary::BitwiseOr>, "A B"},
    {"BitwiseXor", translate_binary<Binary::BitwiseXor>, "A B"},
    {"Cast", translate_cast, "input", "to saturate round_mode"},
    {"CastLike", cast_like, "input target_type", "saturate round_mode"},
    {"Ceil", translate_unary<Unary::Ceil>, "X"},
    {"Cos", translate_unary<Unary::Cos>, "input"},
    {"Cosh", translate_unary<Unary::Cosh>, "input"},
    {"Div", translate_binary<Binary::Div>, "A B"},
    {"Equal", translate_comparison<ComparisonOperation::Equal>, "A B"},
    {"Erf", erf, "input"},
    {"Exp", translate_unary<Unary::Exp>, "input"},
    {"Expm1", expm1, "input", "", kWidens},
    {"Floor", translate_floor, "X"},
    {"Greater", translate_comparison<ComparisonOperation::Greater>, "A B"},
    {"GreaterOrEqual", translate_comparison<ComparisonOperation::GreaterOrEqual>, "A B"},
    {"IsInf", is_inf, "X", "detect_negative detect_positive"},
    {"IsNaN", is_nan, "X"},
    {"Less", translate_comparison<ComparisonOperation::Less>, "A B"},
    {"LessOrEqual", translate_comparison<ComparisonOperation::LessOrEqual>, "A B"},
    {"Log", translate_unary<Unary::Log>, "input"},
    {"Log1p", log1p, "input", "", kWidens},
    {"Max", translate_variadic<Binary::Maximum>, "data..."},
    {"Mean", mean, "data...", "", kWidens},
    {"Min", translate_variadic<Binary::Minimum>, "data..."},
    {"Mod", mod, "A B", "fmod"},
    {"Mul", translate_binary<Binary::Mul>, "A B"},
    {"Neg", translate_unary<Unary::Neg>, "X"},
    {"Not", translate_unary<Unary::LogicalNot>, "X"},
    {"Or", translate_logical<LogicalOperation::Or>, "A B"},
    {"Pow", power, "X Y"},
    {"Reciprocal", translate_unary<Unary::Reciprocal>, "X"},
    {"Round", translate_unary<Unary::Round>, "X"},
    {"Sign", translate_unary<Unary::Sign>, "input"},
    {"Sin", translate_unary<Unary::Sin>, "input"},
    {"Sinh", translate_unary<Unary::Sinh>, "input"},
    {"Sqrt", translate_unary<Unary::Sqrt>, "X"},
    {"Sub", translate_binary<Binary::Sub>, "A B"},
    {"Sum", translate_variadic<Binary::Add>, "data..."},
    {"Tan", translate_unary<Unary::Tan>, "input"},
    {"Where", translate_where, "condition X Y"},
    {"Xor", translate_logical<LogicalOperation::Xor>, "A B"},
};

}  // namespace

Translators arithmetic_translators() { return kArithmeticTranslators; }

}  // namespace lamina::onnx
