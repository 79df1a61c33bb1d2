#include "lamina/layers/elementwise.h"

#include <limits>
#include <utility>

#include "conformance/generators.h"
#include "conformance/layers/parts.h"

namespace lamina::conformance {
namespace {

using enum BinaryOperation;

void activation(Draft& draft) {
  const ActivationFunction function =
      draft.kind().is_real() ? draft.any<ActivationFunction>()
                             : draft.pick({ActivationFunction::Relu, ActivationFunction::Clamp});
  const Activation layer = any_activation(draft, function);
  const double reach = draft.pick({0.05, 4.0, 4.0, 8.0, 20.0});
  draft.compute(layer, {draft.input(draft.shape(), anything(-reach, reach))});
}

UnaryOperation any_unary_operation(Draft& draft) {
  using enum UnaryOperation;
  if (draft.kind().type == DataType::Bool) return LogicalNot;
  if (!draft.kind().is_real()) return draft.pick({Abs, Neg, Sign, Square, BitwiseNot});
  const auto operation = draft.any<UnaryOperation>();
  return operation == LogicalNot || operation == BitwiseNot ? draft.pick({Exp, Rsqrt}) : operation;
}

Values domain_of(UnaryOperation operation) {
  using enum UnaryOperation;
  if (operation == Sqrt || operation == Rsqrt || operation == Log) return anything(0, 8);
  if (operation == Asin || operation == Acos || operation == Atanh) return anything(-1, 1);
  return operation == Acosh ? anything(1, 8) : anything(-6, 6);
}

void unary(Draft& draft) {
  const UnaryOperation operation = any_unary_operation(draft);
  draft.compute(ElementwiseUnary{operation}, {draft.input(draft.shape(), domain_of(operation))});
}

void floor(Draft& draft) { draft.compute(Floor{}, {draft.input(draft.shape(), anything(-6, 6))}); }

/// Two tensors that broadcast, of which at least one arrives at run time.
std::vector<TensorId> broadcast_pair(Draft& draft, const Values& first, const Values& second) {
  Shape a = draft.shape();
  Shape b = draft.part_of(a);
  if (draft.one_in(4)) a = draft.part_of(a);
  if (draft.one_in(3)) std::swap(a, b);
  if (draft.one_in(4)) return {draft.constant(a, first), draft.input(b, second)};
  return {draft.input(a, first), draft.operand(b, second)};
}

BinaryOperation any_binary_operation(Draft& draft) {
  if (draft.flip()) return draft.pick({Add, Add, Sub, Mul, Mul, Div});
  const auto operation = draft.any<BinaryOperation>();
  if (!draft.kind().is_real()) return operation == Atan2 ? Add : operation;
  const bool needs_bits = operation >= BitwiseAnd && operation <= ShiftRight;
  return needs_bits ? draft.pick({Maximum, Minimum, SquaredDifference, Power}) : operation;
}

void binary(Draft& draft) {
  const BinaryOperation operation = any_binary_operation(draft);
  Values first = anything();
  Values second = draft.one_in(4) ? anything(-0.2, 0.2) : anything();
  if (operation == ShiftLeft || operation == ShiftRight) {
    second = whole(0, static_cast<int64_t>(8 * size_of(draft.kind().type)));
  } else if (operation == Power && draft.kind().is_real() && draft.flip()) {
    first = anything(0, 4);
  } else if (operation == Power && !draft.kind().quantized) {
    second = whole(0, 4);
  }
  draft.compute(ElementwiseBinary{operation}, broadcast_pair(draft, first, second));
}

void comparison(Draft& draft) {
  const Comparison layer{draft.any<ComparisonOperation>()};
  draft.add(layer, broadcast_pair(draft, anything(), anything()));
}

void logical_binary(Draft& draft) {
  const LogicalBinary layer{draft.any<LogicalOperation>()};
  draft.add(layer, broadcast_pair(draft, anything(), anything()));
}

void prelu(Draft& draft) { draft.compute(Prelu{}, broadcast_pair(draft, anything(), {})); }

void select(Draft& draft) {
  const Shape shape = draft.shape();
  draft.compute(Select{}, {draft.input_of({draft.part_of(shape), DataType::Bool}, anything()),
                           draft.operand(draft.part_of(shape), anything()),
                           draft.operand(draft.part_of(shape), anything())});
}

}  // namespace

Activation any_activation(Draft& draft, ActivationFunction function) {
  using enum ActivationFunction;
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  if (function == Clamp) {
    return draft.pick<Activation>({{Clamp, 0, 6},
                                   {Clamp, -1, 1},
                                   {Clamp, -kInfinity, 1},
                                   {Clamp, -0.5F, kInfinity},
                                   {Clamp, draft.real(-2, 0.5), draft.real(0.5, 3)}});
  }
  if (function == HardSigmoid) return {function, draft.pick({0.2F, 1.0F / 6}), 0.5F};
  // Trained slopes may be negative, or exceed 1.
  if (function == LeakyRelu) return {function, draft.pick({0.1F, 0.2F, -0.5F, 1.5F})};
  if (function == Elu) return {function, draft.pick({1.0F, 0.5F, 1.7F})};
  if (function == Linear || function == ScaledTanh) {
    return {function, draft.real(-2, 2), draft.real(-2, 2)};
  }
  return {function};
}

void add_elementwise_generators(GeneratorTable& table) {
  table.add<Activation>(kNumbers, activation, activation_bound, 8);
  table.add<ElementwiseUnary>(kAll, unary, function_bound, 8);
  table.add<Floor>(kReals, floor, function_bound);
  table.add<ElementwiseBinary>(kNumbers, binary, binary_bound, 10);
  table.add<Comparison>(kAll, comparison, moved_bound, 2);
  table.add<LogicalBinary>(kBool, logical_binary, moved_bound);
  table.add<Prelu>(kNumbers, prelu, function_bound, 3);
  table.add<Select>(kAll, select, moved_bound);
}

}  // namespace lamina::conformance
