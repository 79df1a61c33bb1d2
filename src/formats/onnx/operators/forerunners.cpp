// Operators that ONNX Runtime had in its own domain before ONNX had them.

#include "onnx/operators/translators.h"

namespace lamina::onnx {
namespace {

Values as_standard(const Operator& op) {
  return find_translator(op.name().substr(op.name().rfind('.') + 1))->expand(op);
}

Values expand_dims(const Operator& op) { return {unsqueeze(op[0], op[1].integer())}; }

Values range_with_default_step(const Operator& op) {
  const Value step = op.has(2) ? op[2] : scalar_like(op[0], 1);
  return as_standard(op.with_inputs(
      {as_scalar(op[0], "start"), as_scalar(op[1], "limit"), as_scalar(step, "delta")}));
}

Values transpose_matmul(const Operator& op) {
  return find_translator("com.microsoft.FusedMatMul")->expand(op);
}

constexpr Translator kForerunnerTranslators[] = {
    {"com.microsoft.ExpandDims", expand_dims, "X $axis"},
    {"com.microsoft.GatherND", as_standard, "data indices"},
    {"com.microsoft.Range", range_with_default_step, "$start $limit $delta"},
    {"com.microsoft.TransposeMatMul", transpose_matmul, "A B", "alpha transA transB"},
    {"com.microsoft.Trilu", as_standard, "X k", "upper"},
};

}  // namespace

Translators forerunner_translators() { return kForerunnerTranslators; }

}  // namespace lamina::onnx
