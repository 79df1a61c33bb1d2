// Operators whose output shapes depend on their data. A layer gives a padded result and a count,
// and what follows is planned for the count.

#include <algorithm>

#include "lamina/layers/detection.h"
#include "lamina/layers/indexing.h"
#include "onnx/operators/translators.h"

namespace lamina::onnx {
namespace {

Value flattened(Value x) { return reshape_as(x, {product(x.graph(), x.dims())}); }

Values non_zero(const Operator& op) {
  const Values found = add_multi(NonZero{}, {op[0]});
  return {transpose(first_rows("NonZero", found[0], found[1]), {1, 0})};
}

Values compress(const Operator& op) {
  const Value x = op.has("axis") ? op[0] : flattened(op[0]);
  op[1].require_rank("the condition", 1, 1);
  const Values found = add_multi(NonZero{}, {op[1]});
  return {gather(x, first_rows("Compress", flattened(found[0]), found[1]), op.integer("axis", 0))};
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

Values unique(const Operator& op) {
  const Value x = op.has("axis") ? op[0] : flattened(op[0]);
  const int32_t axis = x.axis(op.integer("axis", 0));
  const Value numbers = x.type() == DataType::Bool ? cast(x, DataType::UInt8) : x;
  const Values found = add_multi(Unique{op.flag("sorted", true)}, {move_axis(numbers, axis, 0)});
  const auto cut = [&](Value padded) { return first_rows("Unique", padded, found[4]); };
  return {move_axis(cut(cast(found[0], x.type())), 0, axis), cut(found[1]), found[2],
          cut(found[3])};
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
