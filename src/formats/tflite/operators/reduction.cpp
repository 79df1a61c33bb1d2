// Operators that work along axes: reductions, rankings and normalisations.

#include "lamina/layers/reduction.h"

#include "core/checked.h"
#include "lamina/layers/conversion.h"
#include "lamina/layers/normalization.h"
#include "tflite/operators/pieces.h"
#include "tflite/translators.h"

namespace lamina::tflite {
namespace {

template <ReduceOperation kOperation>
Values translate_reduce(Site& site) {
  const Reduce layer{kOperation, site.integers(1), site.flag("keep_dims")};
  // No axes mean none here, but all to the layer. A scalar has none, whichever are named.
  if (!layer.axes.empty() && site.shape(0).rank() > 0) return {site.compute(layer, {site.in(0)})};
  const TensorInfo& output = site.output();
  if (!output.is_quantized()) return {site.in(0)};
  return {add_layer(Quantize{output.type, output.quantization}, {site.in(0)})};
}

template <Extreme kFunction>
Values arg_min_max(Site& site) {
  return {add_layer(ArgMinMax{kFunction, site.axis(1), site.output().type}, {site.in(0)})};
}

Values topk_v2(Site& site) {
  Values results = add_multi(TopK{.k = site.integer(1)}, {site.in(0)});
  results[1] = cast(results[1], site.output(1).type);
  return results;
}

Values cumsum(Site& site) {
  const CumSum layer{site.axis(1), site.flag("exclusive"), site.flag("reverse")};
  return {site.compute(layer, {site.in(0)})};
}

Values softmax(Site& site) {
  const Softmax layer{site.real_option("beta")};
  if (layer.beta <= 0) refuse("its beta is {}", layer.beta);
  const TensorInfo& output = site.output();
  const TensorInfo input = site.info(0);
  if (!input.is_quantized() || input.type == output.type)
    return {site.compute(layer, {site.in(0)})};
  // Widening the input loses nothing, and lets the layer give 16-bit results.
  const Value wide =
      add_layer(Quantize{output.type, {input.quantization.scale(), 0}}, {site.in(0)});
  return {site.compute(layer, {wide})};
}

Values log_softmax(Site& site) { return {site.compute(LogSoftmax{}, {site.in(0)})}; }

Values l2_normalization(Site& site) { return {site.compute(L2Normalization{}, {site.in(0)})}; }

Values local_response_normalization(Site& site) {
  const int64_t size = (2 * int64_t{site.option("radius")}) + 1;
  const Normalization layer{.size = checked_cast<int32_t>(size, "the window's size"),
                            .alpha = site.real_option("alpha"),
                            .beta = site.real_option("beta"),
                            .k = site.real_option("bias")};
  return {site.compute(layer, {site.in(0)})};
}

constexpr Needs kSecondValue{.values = {1}};

constexpr Translator kReductionTranslators[] = {
    {"ARG_MAX", arg_min_max<Extreme::Max>, kSecondValue},
    {"ARG_MIN", arg_min_max<Extreme::Min>, kSecondValue},
    {"CUMSUM", cumsum, kSecondValue},
    {"L2_NORMALIZATION", l2_normalization},
    {"LOCAL_RESPONSE_NORMALIZATION", local_response_normalization},
    {"LOG_SOFTMAX", log_softmax},
    {"MEAN", translate_reduce<ReduceOperation::Mean>, kSecondValue},
    {"REDUCE_ALL", translate_reduce<ReduceOperation::All>, kSecondValue},
    {"REDUCE_ANY", translate_reduce<ReduceOperation::Any>, kSecondValue},
    {"REDUCE_MAX", translate_reduce<ReduceOperation::Max>, kSecondValue},
    {"REDUCE_MIN", translate_reduce<ReduceOperation::Min>, kSecondValue},
    {"REDUCE_PROD", translate_reduce<ReduceOperation::Prod>, kSecondValue},
    {"SOFTMAX", softmax},
    {"SUM", translate_reduce<ReduceOperation::Sum>, kSecondValue},
    {"TOPK_V2", topk_v2, kSecondValue},
};

}  // namespace

std::span<const Translator> reduction_translators() { return kReductionTranslators; }

}  // namespace lamina::tflite
