#include "lamina/layers/elementwise.h"

#include <cmath>

#include "reference/kernels.h"
#include "reference/loops.h"
#include "reference/numbers.h"

namespace lamina::reference {
namespace {

template <class Number>
bool is_negative(Number x) {
  if constexpr (std::is_signed_v<Number>) return x < 0;
  return false;
}

template <class Integer>
Integer negated(Integer x) {
  return minus(Integer{0}, x);
}

/// A clamp's bound, truncated and saturated to the tensor's type.
template <class Integer>
Integer integer_bound(float bound, DataType type) {
  const TensorInfo info{{}, type};
  uint64_t element = 0;
  ElementWriter(info, &element).set_real(0, bound);
  return static_cast<Integer>(ElementReader(info, &element).integer(0));
}

template <class Integer>
void run_integer_clamp(const Activation& layer, DataType type, const Source& x, const Sink& y,
                       const Walk& walk) {
  const bool is_relu = layer.function == ActivationFunction::Relu;
  const auto low = integer_bound<Integer>(is_relu ? 0 : layer.a, type);
  const auto high = integer_bound<Integer>(is_relu ? INFINITY : layer.b, type);
  walk.for_each(
      [&](const Offsets& at) { y.set(at[0], minimum(maximum(x.get<Integer>(at[1]), low), high)); });
}

template <class Integer>
Integer integer_unary(UnaryOperation operation, Integer x) {
  switch (operation) {
    case UnaryOperation::Abs:
      return is_negative(x) ? negated(x) : x;
    case UnaryOperation::Neg:
      return negated(x);
    case UnaryOperation::Sign:
      return is_negative(x) ? negated(Integer{1}) : minimum(x, Integer{1});
    case UnaryOperation::Square:
      return times(x, x);
    case UnaryOperation::LogicalNot:
      return x == 0 ? 1 : 0;
    default:
      return ~x;
  }
}

void run_unary(const Operation& operation, const Walk& walk, const RunContext& run) {
  const Source x(operation, run, 0);
  const Sink y(operation, run);
  const Layer& layer = operation.layer();
  const TensorInfo& info = operation.input(0);
  visit_number(info, [&]<class Number>(Number) {
    if constexpr (!std::is_integral_v<Number>) {
      walk.for_each(
          [&](const Offsets& at) { y.set(at[0], unary_value(layer, x.get<double>(at[1]))); });
    } else if (const auto* activation = layer.get_if<Activation>()) {
      run_integer_clamp<Number>(*activation, info.type, x, y, walk);
    } else {
      const UnaryOperation function = layer.as<ElementwiseUnary>().operation;
      walk.for_each(
          [&](const Offsets& at) { y.set(at[0], integer_unary(function, x.get<Number>(at[1]))); });
    }
  });
}

template <class Number>
Number quotient(Number a, Number b) {
  if constexpr (std::is_integral_v<Number>) {
    if (b == 0) return 0;
    if (is_negative(b) && negated(b) == 1) return negated(a);
  }
  return a / b;
}

/// Has the sign of `a`.
template <class Number>
Number truncated_remainder(Number a, Number b) {
  if constexpr (std::is_integral_v<Number>) {
    return b == 0 ? 0 : minus(a, times(quotient(a, b), b));
  } else {
    return std::fmod(a, b);
  }
}

/// Whether the quotient that leaves `remainder` lies above the exact one.
template <class Number>
bool was_rounded_up(Number remainder, Number divisor) {
  return remainder != 0 && is_negative(remainder) != is_negative(divisor);
}

template <class Number>
Number floored_quotient(Number a, Number b) {
  if constexpr (std::is_integral_v<Number>) {
    return quotient(a, b) - (was_rounded_up(truncated_remainder(a, b), b) ? 1 : 0);
  } else {
    return std::floor(a / b);
  }
}

template <class Number>
Number floored_remainder(Number a, Number b) {
  const Number remainder = truncated_remainder(a, b);
  return was_rounded_up(remainder, b) ? remainder + b : remainder;
}

template <class Number>
Number power(Number base, Number exponent) {
  if constexpr (std::is_integral_v<Number>) {
    if (is_negative(exponent)) base = quotient(Number{1}, base);
    Number result = 1;
    for (; exponent != 0; exponent /= 2, base = times(base, base)) {
      if (exponent % 2 != 0) result = times(result, base);
    }
    return result;
  } else {
    return static_cast<Number>(std::pow(double{base}, double{exponent}));
  }
}

/// A shift by a negative amount, like one past the width, moves every bit out.
template <class Integer>
Integer bitwise(BinaryOperation operation, Integer a, Integer b) {
  const bool moves_all_out = static_cast<uint64_t>(b) >= 64;
  switch (operation) {
    case BinaryOperation::BitwiseAnd:
      return a & b;
    case BinaryOperation::BitwiseOr:
      return a | b;
    case BinaryOperation::BitwiseXor:
      return a ^ b;
    case BinaryOperation::ShiftLeft:
      return moves_all_out ? 0 : a << b;
    default:
      return moves_all_out ? a >> 63 >> 1 : a >> b;
  }
}

template <class Number>
Number binary(BinaryOperation operation, Number a, Number b) {
  switch (operation) {
    case BinaryOperation::Add:
      return plus(a, b);
    case BinaryOperation::Sub:
      return minus(a, b);
    case BinaryOperation::Mul:
      return times(a, b);
    case BinaryOperation::Div:
      return quotient(a, b);
    case BinaryOperation::FloorDiv:
      return floored_quotient(a, b);
    case BinaryOperation::Mod:
      return truncated_remainder(a, b);
    case BinaryOperation::FloorMod:
      return floored_remainder(a, b);
    case BinaryOperation::Maximum:
      return maximum(a, b);
    case BinaryOperation::Minimum:
      return minimum(a, b);
    case BinaryOperation::SquaredDifference:
      return times(minus(a, b), minus(a, b));
    case BinaryOperation::Power:
      return power(a, b);
    default:
      if constexpr (std::is_integral_v<Number>) {
        return bitwise(operation, a, b);
      } else {
        return static_cast<Number>(std::atan2(double{a}, double{b}));
      }
  }
}

/// The operands of a layer with two inputs.
struct Pair {
  Pair(const Operation& operation, const RunContext& run)
      : a(operation, run, 0), b(operation, run, 1), y(operation, run) {}

  void store_product(const Offsets& at) const {
    y.store(at[0], static_cast<float>(a.steps(at[1]) * b.steps(at[2])) *
                       product_scale(a.scale(), b.scale(), y.scale()));
  }

  Source a;
  Source b;
  Sink y;
};

void run_quantized_binary(BinaryOperation function, const Pair& pair, const Walk& walk) {
  const Source& a = pair.a;
  const Source& b = pair.b;
  const Sink& y = pair.y;
  walk.for_each([&](const Offsets& at) {
    if (function == BinaryOperation::Add || function == BinaryOperation::Sub) {
      y.store(at[0], binary(function, static_cast<float>(a.steps(at[1])) * (a.scale() / y.scale()),
                            static_cast<float>(b.steps(at[2])) * (b.scale() / y.scale())));
    } else if (function == BinaryOperation::Mul) {
      pair.store_product(at);
    } else {
      y.set(at[0], binary(function, a.get<float>(at[1]), b.get<float>(at[2])));
    }
  });
}

/// Read directly, since folding runs this on whole weight tensors.
void run_float32_binary(BinaryOperation function, const Walk& walk, const RunContext& run) {
  const auto* a = run.input<float>(0);
  const auto* b = run.input<float>(1);
  auto* y = run.output<float>();
  walk.for_each([&](const Offsets& at) {
    y[at[0]] = static_cast<float>(binary<double>(function, a[at[1]], b[at[2]]));
  });
}

void run_binary(const Operation& operation, const Walk& walk, const RunContext& run) {
  const BinaryOperation function = operation.as<ElementwiseBinary>().operation;
  const TensorInfo& info = operation.output();
  const Pair pair(operation, run);
  if (info.is_quantized()) return run_quantized_binary(function, pair, walk);
  if (info.type == DataType::Float32) return run_float32_binary(function, walk, run);
  visit_number(info, [&]<class Number>(Number) {
    walk.for_each([&](const Offsets& at) {
      pair.y.set(at[0], binary(function, pair.a.get<Number>(at[1]), pair.b.get<Number>(at[2])));
    });
  });
}

template <class Number>
bool compare(ComparisonOperation operation, Number a, Number b) {
  switch (operation) {
    case ComparisonOperation::Equal:
      return a == b;
    case ComparisonOperation::NotEqual:
      return a != b;
    case ComparisonOperation::Less:
      return a < b;
    case ComparisonOperation::LessOrEqual:
      return a <= b;
    case ComparisonOperation::Greater:
      return a > b;
    default:
      return a >= b;
  }
}

void run_comparison(const Operation& operation, const Walk& walk, const RunContext& run) {
  const ComparisonOperation function = operation.as<Comparison>().operation;
  const Pair pair(operation, run);
  visit_number(operation.input(0), [&]<class Number>(Number) {
    walk.for_each([&](const Offsets& at) {
      pair.y.set(at[0], compare(function, pair.a.get<Number>(at[1]), pair.b.get<Number>(at[2])));
    });
  });
}

void run_logical(const Operation& operation, const Walk& walk, const RunContext& run) {
  const LogicalOperation function = operation.as<LogicalBinary>().operation;
  const Pair pair(operation, run);
  walk.for_each([&](const Offsets& at) {
    const bool a = pair.a.get<bool>(at[1]);
    const bool b = pair.b.get<bool>(at[2]);
    pair.y.set(at[0], function == LogicalOperation::And  ? a && b
                      : function == LogicalOperation::Or ? a || b
                                                         : a != b);
  });
}

void run_prelu(const Operation& operation, const Walk& walk, const RunContext& run) {
  const Pair pair(operation, run);
  if (operation.output().is_quantized()) {
    return walk.for_each([&](const Offsets& at) {
      if (pair.a.steps(at[1]) < 0) return pair.store_product(at);
      pair.y.copy(at[0], pair.a, at[1]);
    });
  }
  visit_number(operation.output(), [&]<class Number>(Number) {
    walk.for_each([&](const Offsets& at) {
      const auto x = pair.a.get<Number>(at[1]);
      pair.y.set(at[0], is_negative(x) ? times(x, pair.b.get<Number>(at[2])) : x);
    });
  });
}

void run_select(const Operation& operation, const Walk& walk, const RunContext& run) {
  const Source condition(operation, run, 0);
  const Source if_true(operation, run, 1);
  const Source if_false(operation, run, 2);
  const Sink y(operation, run);
  walk.for_each([&](const Offsets& at) {
    if (condition.get<bool>(at[1])) return y.copy(at[0], if_true, at[2]);
    y.copy(at[0], if_false, at[3]);
  });
}

}  // namespace

void add_elementwise_kernels(KernelTable& table) {
  table.add<Activation>("unary", {}, make_elementwise<run_unary>);
  table.add<ElementwiseUnary>("unary", {}, make_elementwise<run_unary>);
  table.add<Floor>("unary", {}, make_elementwise<run_unary>);
  table.add<ElementwiseBinary>("binary", {}, make_elementwise<run_binary>);
  table.add<Comparison>("comparison", {}, make_elementwise<run_comparison>);
  table.add<LogicalBinary>("logical", {}, make_elementwise<run_logical>);
  table.add<Prelu>("prelu", {}, make_elementwise<run_prelu>);
  table.add<Select>("select", {}, make_elementwise<run_select>);
}

}  // namespace lamina::reference
