#include "lamina/layers/indexing.h"
#include "lamina/layers/normalization.h"
#include "onnx/operators/translators.h"

namespace lamina::onnx {
namespace {

Value total(Value x) { return reduce(ReduceOperation::Sum, x, axis_range(0, x.rank())); }

Value negative_log_likelihood(const Operator& op, Value log_probabilities) {
  enum Reduction : uint8_t { kMean, kSum, kNone };
  const Value labels = cast(op[1], DataType::Int64);
  const Value counted = op.has("ignore_index")
                            ? not_equal(labels, vector_of(op.graph(), {op.integer("ignore_index")}))
                            : filled(op.graph(), DataType::Bool, labels.shape(), 1);
  const Value classes = where(counted, labels, 0);
  const Value chosen =
      squeeze(add_layer(GatherElements{1}, {log_probabilities, unsqueeze(classes, 1)}), 1);
  const Value weights =
      op.has(2) ? where(counted, gather(op[2], classes, 0), 0) : cast(counted, chosen.type());
  const Value losses = where(counted, unary(UnaryOperation::Neg, chosen), 0) * weights;
  const size_t reduction = op.choice("reduction", {"mean", "sum", "none"});
  if (reduction == kNone) return losses;
  return reduction == kSum ? total(losses) : total(losses) / total(weights);
}

Values negative_log_likelihood_loss(const Operator& op) {
  return {negative_log_likelihood(op, op[0])};
}

Values softmax_cross_entropy_loss(const Operator& op) {
  const Value log_probabilities = add_layer(LogSoftmax{.axis = 1}, {op[0]});
  return {negative_log_likelihood(op, log_probabilities), log_probabilities};
}

constexpr Translator kLossTranslators[] = {
    {"NegativeLogLikelihoodLoss", negative_log_likelihood_loss, "input target weight",
     "ignore_index reduction", kWidens},
    {"SoftmaxCrossEntropyLoss", softmax_cross_entropy_loss, "scores labels weights",
     "ignore_index reduction", kWidens},
};

}  // namespace

Translators loss_translators() { return kLossTranslators; }

}  // namespace lamina::onnx
