#include "onnx/operators/translators.h"

namespace lamina::onnx {
namespace {

using enum ReduceOperation;
using Unary = UnaryOperation;

Integers reduced_axes(const Operator& op) {
  const Integers axes = op.integers(1, "axes");
  return axes.empty() && !op.flag("noop_with_empty_axes") ? axis_range(0, op[0].rank()) : axes;
}

Value reduced(const Operator& op, ReduceOperation operation, Value x) {
  return reduce(operation, x, reduced_axes(op), op.flag("keepdims", true));
}

Value as_real(Value x) { return is_float(x.type()) ? x : cast(x, DataType::Float64); }

template <ReduceOperation kOperation, ReduceOperation kOnBool = kOperation>
Values translate_reduce(const Operator& op) {
  return {reduced(op, op[0].type() == DataType::Bool ? kOnBool : kOperation, op[0])};
}

template <Unary kTerm>
Values sum_of(const Operator& op) {
  return {reduced(op, Sum, unary(kTerm, op[0]))};
}

Values l2(const Operator& op) {
  return {cast(unary(Unary::Sqrt, reduced(op, Sum, unary(Unary::Square, as_real(op[0])))),
               op[0].type())};
}

Values log_sum(const Operator& op) {
  return {cast(unary(Unary::Log, reduced(op, Sum, as_real(op[0]))), op[0].type())};
}

/// What to take from exponents so that none overflows. An infinite one would give NaN.
Value finite_shift(Value largest) {
  return where(unary(Unary::Abs, largest) < kInfinity, largest, 0);
}

Values log_sum_exp(const Operator& op) {
  const Value x = as_real(op[0]);
  const Value shift = finite_shift(reduce(Max, x, reduced_axes(op), true));
  const Value sum = reduced(op, Sum, unary(Unary::Exp, x - shift));
  return {cast(unary(Unary::Log, sum) + reshape_as(shift, sum.dims()), op[0].type())};
}

template <Extreme kExtreme>
Values arg_extreme(const Operator& op) {
  const int32_t axis = op[0].axis(op.integer("axis", 0));
  const Value indices =
      add_layer(ArgMinMax{kExtreme, axis, DataType::Int64, op.flag("select_last_index")}, {op[0]});
  return {op.flag("keepdims", true) ? unsqueeze(indices, axis) : indices};
}

Values top_k(const Operator& op) {
  const Extreme extreme = op.flag("largest", true) ? Extreme::Max : Extreme::Min;
  if (op.has(1) && !op[1].is_constant()) {
    Dims dims = op[0].dims();
    dims[op[0].axis(op.integer("axis", -1))] = as_scalar(op[1], "K").listed()[0];
    throw NeedsNumber({{op[0].type(), dims}, {DataType::Int64, dims}});
  }
  const int64_t k = op.has(1) ? op[1].integer() : op.integer("k");
  return add_multi(TopK{k, op.int32("axis", -1), extreme, DataType::Int64}, {op[0]});
}

template <class Scan>
Values scan_along(const Operator& op) {
  return {add_layer(Scan{op[0].axis(op[1].integer()), op.flag("exclusive"), op.flag("reverse")},
                    {op[0]})};
}

Value log_add_exp(Value a, Value b) {
  // Equal infinities have no difference.
  const Value gap = where(equal(a, b), 0, unary(Unary::Abs, a - b));
  return maximum(a, b) + activate(ActivationFunction::Softplus, unary(Unary::Neg, gap));
}

/// Each round doubles the reach of every total.
Values log_cum_sum_exp(const Operator& op) {
  const int64_t axis = op.integer("axis", 0);
  Value x = op[0];
  for (int64_t reach = 1; reach < x.extent(axis); reach *= 2) {
    x = log_add_exp(x, slice(pad(x, axis, reach, 0, -kInfinity), axis, 0, x.extent(axis)));
  }
  return {x};
}

constexpr std::string_view kInputs = "data $axes";
constexpr std::string_view kAttributes = "axes keepdims noop_with_empty_axes";

constexpr Translator kReductionTranslators[] = {
    {"ArgMax", arg_extreme<Extreme::Max>, "data", "axis keepdims select_last_index"},
    {"ArgMin", arg_extreme<Extreme::Min>, "data", "axis keepdims select_last_index"},
    {"CumProd", scan_along<CumProd>, "x $axis", "exclusive reverse"},
    {"CumSum", scan_along<CumSum>, "x $axis", "exclusive reverse"},
    {"LogCumSumExp", log_cum_sum_exp, "X", "axis", kWidens},
    {"ReduceL1", sum_of<Unary::Abs>, kInputs, kAttributes},
    {"ReduceL2", l2, kInputs, kAttributes, kWidens},
    {"ReduceLogSum", log_sum, kInputs, kAttributes, kWidens},
    {"ReduceLogSumExp", log_sum_exp, kInputs, kAttributes, kWidens},
    {"ReduceMax", translate_reduce<Max, Any>, kInputs, kAttributes},
    {"ReduceMean", translate_reduce<Mean>, kInputs, kAttributes},
    {"ReduceMin", translate_reduce<Min, All>, kInputs, kAttributes},
    {"ReduceProd", translate_reduce<Prod>, kInputs, kAttributes},
    {"ReduceSum", translate_reduce<Sum>, kInputs, kAttributes},
    {"ReduceSumSquare", sum_of<Unary::Square>, kInputs, kAttributes, kWidens},
    {"TopK", top_k, "X $K", "axis k largest sorted"},
};

}  // namespace

Translators reduction_translators() { return kReductionTranslators; }

}  // namespace lamina::onnx
