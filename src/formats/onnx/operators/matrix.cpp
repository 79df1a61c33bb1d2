#include "lamina/layers/matrix.h"

#include "onnx/operators/translators.h"

namespace lamina::onnx {
namespace {

Values translate_matmul(const Operator& op) {
  return {promoted_product(op[0], op[1], [](Value a, Value b) { return matmul(a, b); })};
}

Values gemm(const Operator& op) {
  const Value a = op.flag("transA") && op[0].rank() > 1 ? move_axis(op[0], -1, -2) : op[0];
  const Value b = op[1];
  b.require_rank("B", 2, 2);
  const bool transpose_b = op.flag("transB");
  const float alpha = op.real("alpha", 1);
  const float beta = op.real("beta", 1);
  const Value c = op.has(2) && beta != 0 ? scaled(op[2], beta) : Value();

  const int64_t outputs = b.extent(transpose_b ? 0 : 1);
  const bool is_bias = c.is_present() && alpha == 1 && c.rank() > 0 && c.extent(-1) == outputs &&
                       c.elements() == outputs;
  if (is_bias) return {add_layer(FullyConnected{!transpose_b}, {a, b, reshape(c, {outputs})})};
  const Value y = scaled(
      promoted_product(a, b, [&](Value x, Value w) { return matmul(x, w, transpose_b); }), alpha);
  return {c.is_present() ? y + c : y};
}

Values grouped_matmul(const Operator& op) {
  op[0].require_rank("the input", 2, 2);
  op[1].require_rank("the weights", 3, 3);
  op[2].require_rank("group_indices", 2, 2);
  const Value rows = reshape(op[0], {op[0].extent(0), 1, 1, op[0].extent(1)});
  const Value y = squeeze(matmul(rows, gather(op[1], op[2], 0), op.flag("transB")), 2);
  return {op.has(3) ? y + gather(op[3], op[2], 0) : y};
}

Values det(const Operator& op) { return {add_layer(Determinant{}, {op[0]})}; }

constexpr Translator kMatrixTranslators[] = {
    {"Det", det, "X"},
    {"Gemm", gemm, "A B C", "alpha beta transA transB"},
    {"GroupedMatMul", grouped_matmul, "input weights group_indices bias", "transB"},
    {"MatMul", translate_matmul, "A B"},
};

}  // namespace

Value promoted_product(Value a, Value b, const std::function<Value(Value, Value)>& multiply) {
  Value y = multiply(a.rank() == 1 ? unsqueeze(a, 0) : a, b.rank() == 1 ? unsqueeze(b, 1) : b);
  if (a.rank() == 1) y = squeeze(y, -2);
  return b.rank() == 1 ? squeeze(y, -1) : y;
}

Translators matrix_translators() { return kMatrixTranslators; }

}  // namespace lamina::onnx
