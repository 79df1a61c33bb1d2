// Operators whose output shapes depend on their data. A layer gives a padded result and a count,
// and what follows is planned for the count.

#include <algorithm>

#include "core/budget.h"
#include "lamina/layers/detection.h"
#include "lamina/layers/indexing.h"
#include "onnx/operators/translators.h"

namespace lamina::onnx {
namespace {

Value flattened(Value x) { return reshape_as(x, {product(x.graph(), x.dims())}); }

/// Calls `next` with the indices of a bool vector's true elements and then `others`, once it is
/// known how many there are.
Values with_true_positions(std::string_view name, Value flags, const Values& others, size_t outputs,
                           std::function<Values(Value, const Values&)> next) {
  const Values found = add_multi(NonZero{}, {flags});
  Values inputs{first_rows(name, found[0], found[1])};
  inputs.insert(inputs.end(), others.begin(), others.end());
  return defer(name, inputs, {}, outputs, [next = std::move(next)](const Values& known) {
    return next(flattened(known[0]), {known.begin() + 1, known.end()});
  });
}

Values non_zero(const Operator& op) {
  const Values found = add_multi(NonZero{}, {op[0]});
  return {transpose(first_rows("NonZero", found[0], found[1]), {1, 0})};
}

Values compress(const Operator& op) {
  const Value x = op.has("axis") ? op[0] : flattened(op[0]);
  op[1].require_rank("the condition", 1, 1);
  return with_true_positions(
      "Compress", op[1], {x}, 1,
      [axis = op.integer("axis", 0)](Value positions, const Values& data) -> Values {
        return {gather(data[0], positions, axis)};
      });
}

Values non_max_suppression(const Operator& op) {
  const auto is_given = [&](size_t slot) { return op.has(slot) && op[slot].elements() > 0; };
  Value boxes = op[0];
  if (op.flag("center_point_box")) {
    const Value centres = slice(boxes, -1, 0, 2);
    const Value halves = slice(boxes, -1, 2, 2) / 2;
    boxes = concat({centres - halves, centres + halves}, -1);
  }
  const NonMaxSuppression layer{is_given(2) ? std::max<int64_t>(op[2].integer(), 0) : 0,
                                static_cast<float>(is_given(3) ? op[3].real() : 0),
                                static_cast<float>(is_given(4) ? op[4].real() : -kInfinity)};
  const Values kept = add_multi(layer, {boxes, op[1]});
  return {first_rows("NonMaxSuppression", kept[0], kept[1])};
}

/// The order that sorts a vector, keeping equal elements as they were.
Value argsort(Value keys) {
  if (keys.type() == DataType::Bool) keys = cast(keys, DataType::UInt8);
  return add_multi(TopK{keys.elements(), 0, Extreme::Min, DataType::Int64}, {keys})[1];
}

/// Element `order[i]` of the result is `values[i]`.
Value unsorted(Value values, Value order) {
  return add_layer(ScatterElements{}, {values, order, values});
}

/// Sorting by each column in turn, from the last, orders the rows as a dictionary does.
Value lexicographic_order(Value rows) {
  Value order = iota(rows.graph(), rows.extent(0));
  for (int64_t column = rows.extent(1) - 1; column >= 0; --column) {
    order = gather(order, argsort(gather(pick(rows, 1, column), order, 0)), 0);
  }
  return order;
}

Values unique(const Operator& op) {
  const Value x = op.has("axis") ? op[0] : flattened(op[0]);
  const int32_t axis = x.axis(op.integer("axis", 0));
  const int64_t count = x.extent(axis);
  const Value none = vector_of(op.graph(), {});
  if (count == 0) return {x, none, none, none};
  const Value rows = reshape(move_axis(x, axis, 0), {count, x.elements() / count});
  check_layer_count(rows.extent(1), op.limits());

  const Value order = lexicographic_order(rows);
  const Value sorted = gather(rows, order, 0);
  const Value differs = not_equal(slice(sorted, 0, 1, count - 1), slice(sorted, 0, 0, count - 1));
  const Value is_first = pad(reduce(ReduceOperation::Any, differs, {1}), 0, 1, 0, 1);
  const Value groups = unsorted(add_layer(CumSum{}, {cast(is_first, DataType::Int64)}) - 1, order);
  const auto describe = [axis, count, by_value = op.flag("sorted", true)](
                            Value starts, const Values& known) -> Values {
    const Value ends =
        pad(slice(starts, 0, 1, starts.elements() - 1), 0, 0, 1, static_cast<double>(count));
    Value firsts = gather(known[1], starts, 0);
    Value inverse = known[2];
    Value counts = ends - starts;
    if (!by_value) {
      const Value by_position = argsort(firsts);
      firsts = gather(firsts, by_position, 0);
      counts = gather(counts, by_position, 0);
      inverse = gather(unsorted(iota(starts.graph(), starts.elements()), by_position), inverse, 0);
    }
    return {gather(known[0], firsts, axis), firsts, inverse, counts};
  };
  return with_true_positions("Unique", is_first, {x, order, groups}, 4, describe);
}

constexpr Translator kSelectionTranslators[] = {
    {"Compress", compress, "input condition", "axis"},
    {"NonMaxSuppression", non_max_suppression,
     "boxes scores $max_output_boxes_per_class $iou_threshold $score_threshold",
     "center_point_box"},
    {"NonZero", non_zero, "X"},
    {"Unique", unique, "X", "axis sorted"},
};

}  // namespace

Translators selection_translators() { return kSelectionTranslators; }

}  // namespace lamina::onnx
