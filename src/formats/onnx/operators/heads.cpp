#include "onnx/operators/heads.h"

#include <algorithm>
#include <cmath>

#include "core/checked.h"
#include "layers/extents.h"

namespace lamina::onnx {
namespace {

Value merge_heads(Value x) {
  return reshape_as(swap_heads_and_tokens(x),
                    {x.dim(0), x.dim(2), checked_mul(x.extent(1), x.extent(3))});
}

std::vector<TensorId> hide_further_keys(Graph& graph, std::span<const TensorId> inputs) {
  const Value bias(graph, inputs[0]);
  return {pad(bias, -1, 0, Value(graph, inputs[1]).extent(2) - bias.extent(-1), -kInfinity).id()};
}

Value padded_to_keys(Value bias, Value key) {
  if (bias.dim(-1) == key.dim(2)) return bias;
  Dims dims = bias.dims();
  dims.back() = key.dim(2);
  return defer_one("Pad", {bias, key}, {}, {bias.type(), dims}, hide_further_keys);
}

/// The bias, with minus infinity for each key that is out of sight.
Value bias_within_sight(const AttentionCall& call, Value bias, DataType type) {
  if (call.band.before < 0 && call.band.after < 0 && !call.lengths.is_present()) return bias;
  const Value lengths = call.lengths.is_present() ? for_each_sample(call.lengths, 4) : Value();
  Value first = scalar(call.query.graph(), DataType::Int32, 0);
  if (lengths.is_present()) {
    first = lengths - length_of(call.query, 2);
  } else if (call.past.is_present()) {
    first = length_of(call.past, -2);
  }
  const Value keys =
      bias.is_present() && call.pads_bias ? indices_of(bias, -1) : indices_of(call.key, 2);
  return where(visible_keys(keys, indices_of(call.query, 2), first, call.band, lengths),
               bias.is_present() ? bias : scalar(keys.graph(), type, 0), -kInfinity);
}

/// Whether each query sees a key, in a shape that broadcasts to [N, heads, T, 1].
Value sees_a_key(Value bias) {
  return not_equal(reduce(ReduceOperation::Max, bias, {-1}, true), -kInfinity);
}

}  // namespace

Value split_heads(Value x, int64_t heads) {
  x.require_rank("a sequence", 3, 3);
  return reshape_as(
      x, {x.dim(0), x.dim(1), heads, divide_extent(x.extent(2), heads, "the hidden size")});
}

Value swap_heads_and_tokens(Value x) { return transpose(x, {0, 2, 1, 3}); }

float default_scale(int64_t depth) {
  return depth > 0 ? 1 / std::sqrt(static_cast<float>(depth)) : 1;
}

float scale_or_default(const Operator& op, Value query) {
  const float scale = op.real("scale", 0);
  return scale != 0 ? scale : default_scale(query.extent(-1));
}

AttentionStages attend(const AttentionCall& call) {
  const Value query = widened(call.query);
  const DataType type = query.type();
  Attention layer{.scale = call.scale, .softcap = std::max(call.softcap, 0.0F)};
  if (call.is_aligned || call.lengths.is_present()) {
    layer.causal = call.band.after == 0;
    if (call.band.before >= 0)
      layer.window = static_cast<int32_t>(std::min<int64_t>(call.band.before, INT32_MAX - 1) + 1);
  }
  const bool says_all =
      (call.band.before < 0 || layer.window > 0) && (call.band.after < 0 || layer.causal);

  Value bias = cast(call.bias, type);
  Value sees;
  if (!says_all || (bias.is_present() && call.zeroes_blind_queries)) {
    const Value whole = bias_within_sight(call, bias, type);
    if (call.zeroes_blind_queries) sees = sees_a_key(whole);
    if (!says_all) bias = whole;
  }
  if (call.bias.is_present() && call.pads_bias) bias = padded_to_keys(bias, call.key);

  const Values inputs{query, cast(call.key, type), cast(call.value, type), bias, call.lengths};
  AttentionStages stages = call.wants_scores || call.sinks.is_present()
                               ? attend_in_pieces(layer, inputs, cast(call.sinks, type))
                               : AttentionStages{.output = add_layer(layer, inputs)};
  if (sees.is_present() && call.wants_scores) stages.weights = where(sees, stages.weights, 0);
  if (sees.is_present()) stages.output = where(sees, stages.output, 0);
  if (call.merges_heads) stages.output = merge_heads(stages.output);
  stages.output = cast(stages.output, call.query.type());
  return stages;
}

}  // namespace lamina::onnx
