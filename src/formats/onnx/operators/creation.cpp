// Operators that make a tensor from numbers, or from another's shape alone.

#include <algorithm>
#include <cmath>

#include "graph/dim_names.h"
#include "lamina/layers/control_flow.h"
#include "lamina/layers/indexing.h"
#include "onnx/operators/translators.h"

namespace lamina::onnx {
namespace {

Values translate_constant(const Operator& op) {
  Graph& graph = op.graph();
  if (op.has("value_int"))
    return {constant(graph, Tensor::of<int64_t>({}, {op.integer("value_int")}))};
  if (op.has("value_ints")) return {vector_of(graph, op.integers("value_ints"))};
  if (op.has("value_float")) return {scalar(graph, DataType::Float32, op.real("value_float", 0))};
  if (!op.has("value_floats")) return {op.tensor("value")};
  const std::vector<float> values = op.reals("value_floats");
  return {constant(graph, Tensor::of<float>({std::ssize(values)}, values))};
}

Values constant_of_shape(const Operator& op) {
  const Value value =
      op.has("value") ? op.tensor("value") : scalar(op.graph(), DataType::Float32, 0);
  if (!op.is_bound()) postpone(value.type(), op[0].listed());
  return {add_layer(Fill{op[0].integers()}, {value})};
}

Values shape(const Operator& op) {
  const int64_t rank = op[0].rank();
  const auto bound = [&](int64_t axis) { return axis < 0 ? axis + rank : axis; };
  const Dims all = op[0].dims();
  Dims listed;
  for (const int64_t axis :
       part(axis_range(0, rank), bound(op.integer("start", 0)), bound(op.integer("end", rank))))
    listed.push_back(all[axis]);
  return {extents_of(op[0], listed)};
}

Values size(const Operator& op) {
  if (op.is_bound()) return {constant(op.graph(), Tensor::of<int64_t>({}, {op[0].elements()}))};
  return {reduce(ReduceOperation::Prod, extents_of(op[0], op[0].dims()), {0})};
}

int64_t count_steps(Value start, Value limit, Value delta) {
  if (limit.type() != start.type() || delta.type() != start.type()) {
    invalid("start, limit and delta are {}, {} and {}; one type is expected",
            to_string(start.type()), to_string(limit.type()), to_string(delta.type()));
  }
  if (delta.real() == 0) invalid("delta is zero");
  if (is_float(start.type())) {
    const double count = std::ceil((limit.real() - start.real()) / delta.real());
    if (!(count < 0x1p62)) invalid("it would have {} elements", count);
    return count > 0 ? static_cast<int64_t>(count) : 0;
  }
  const int64_t sign = delta.integer() > 0 ? 1 : -1;
  if (sign > 0 ? limit.integer() <= start.integer() : limit.integer() >= start.integer()) return 0;
  const int64_t distance =
      checked_add(checked_mul(limit.integer(), sign), checked_mul(start.integer(), -sign));
  return divide_rounding_up(distance, checked_mul(delta.integer(), sign));
}

/// In steps of 1, the start is mere data, and only the count has to be waited for.
Value count_from(Value start, Value limit, Value delta) {
  const auto expand = [](Graph& graph, std::span<const TensorId> inputs) {
    const int64_t count = Value(graph, inputs[0]).integer();
    if (count < 0) invalid("its limit is too far from its start");
    return std::vector{graph.add(Range{count}, {inputs[1], inputs[2]})};
  };
  const Value count = cast(maximum(limit, start), DataType::Int64) - cast(start, DataType::Int64);
  return add_layer(Deferred{"Range", {0}, {{{kUnknown}, start.type()}}, expand},
                   {count, start, delta});
}

Values range(const Operator& op) {
  if (!op.is_bound()) {
    const bool counts = is_integer(op[0].type()) && op[2].is_constant() && op[2].integer() == 1;
    if (counts && !op[0].is_constant()) return {count_from(op[0], op[1], op[2])};
    const Dims limit = counts && op[0].integer() == 0 ? op[1].listed() : Dims();
    const bool is_extent = limit.size() == 1 && DimNames::of(op.graph())->is_extent(limit[0]);
    postpone(op[0].type(), {is_extent ? limit[0] : unknown_dim(op.graph())});
  }
  return {add_layer(Range{count_steps(op[0], op[1], op[2])}, {op[0], op[2]})};
}

Values eye_like(const Operator& op) {
  op[0].require_rank("the input", 2, 2);
  const int64_t rows = op[0].extent(0);
  const int64_t columns = op[0].extent(1);
  const auto shift = static_cast<double>(std::clamp(op.integer("k", 0), -rows, columns));
  const DataType type = op.type("dtype", op[0].type());
  return {add_layer(OneHot{columns}, {iota(op.graph(), rows) + shift, scalar(op.graph(), type, 1),
                                      scalar(op.graph(), type, 0)})};
}

Values trilu(const Operator& op) {
  return {add_layer(Triangle{op.flag("upper", true)}, {op[0], op.optional(1)})};
}

Values one_hot(const Operator& op) {
  const int64_t depth = op[1].integer();
  const Value indices = cast(op[0], DataType::Int64);
  const Value from_front = where(indices < 0, indices + static_cast<double>(depth), indices);
  return {add_layer(OneHot{depth, op.int32("axis", -1)},
                    {from_front, pick(op[2], 0, 1), pick(op[2], 0, 0)})};
}

constexpr Translator kCreationTranslators[] = {
    {"Constant", translate_constant, "", "value value_float value_floats value_int value_ints"},
    {"ConstantOfShape", constant_of_shape, "$input", "value"},
    {"EyeLike", eye_like, "input", "dtype k"},
    {"OneHot", one_hot, "indices $depth values", "axis"},
    {"Range", range, "$start $limit $delta", "stash_type"},
    {"Shape", shape, "data", "start end"},
    {"Size", size, "data"},
    {"Trilu", trilu, "input k", "upper"},
};

}  // namespace

Translators creation_translators() { return kCreationTranslators; }

}  // namespace lamina::onnx
