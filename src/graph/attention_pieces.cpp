#include "graph/attention_pieces.h"

#include <algorithm>
#include <cmath>

#include "core/errors.h"
#include "lamina/layers/normalization.h"
#include "lamina/operation.h"
#include "layers/extents.h"

namespace lamina {
namespace {

/// A product in which adjacent heads of `a` share one of `b`. They act as further rows.
Value matmul_by_group(Value a, Value b, bool transpose_b) {
  if (a.rank() < 3 || a.dim(-3) == b.dim(-3) || b.dim(-3) == 1) return matmul(a, b, transpose_b);
  Dims dims = a.dims();
  Dims grouped = dims;
  grouped.end()[-3] = b.extent(-3);
  grouped.end()[-2] = product(a.graph(), {a.extent(-3) / b.extent(-3), a.dim(-2)});
  const Value y = matmul(reshape_as(a, grouped), b, transpose_b);
  dims.back() = y.dim(-1);
  return reshape_as(y, dims);
}

Value softmax_with_sinks(Value scores, Value sinks) {
  if (!sinks.is_present()) return add_layer(Softmax{}, {scores});
  const Value top = maximum(reduce(ReduceOperation::Max, scores, {-1}, true), sinks);
  const Value powers = unary(UnaryOperation::Exp, scores - top);
  return powers / (reduce(ReduceOperation::Sum, powers, {-1}, true) +
                   unary(UnaryOperation::Exp, sinks - top));
}

/// A weight of zero would not hide a value that is not finite, so those are counted apart.
Value weigh_visible_values(Value weights, Value value, Value visible) {
  const Value is_finite = equal(value * 0, 0);
  const Value zero = scalar_like(value, 0);
  const Value seen = where(visible, filled_as(weights, value.type(), weights.dims(), 1), zero);
  const Value spoilers = matmul_by_group(seen, where(is_finite, zero, 1), false);
  return where(spoilers > 0, std::nan(""),
               matmul_by_group(weights, where(is_finite, value, zero), false));
}

}  // namespace

Value for_each_sample(Value numbers, int64_t rank) {
  Dims dims(static_cast<size_t>(rank), 1);
  dims[0] = -1;
  return reshape_as(numbers, dims);
}

Value visible_keys(Value keys, Value queries, Value first, Band band, Value lengths) {
  Value visible = lengths.is_present() ? keys < lengths : Value();
  if (band.before < 0 && band.after < 0) return visible;
  const Value distance = keys - (unsqueeze(queries, 1) + first);
  const auto also = [&](Value more) {
    visible = visible.is_present() ? both(visible, more) : more;
  };
  const auto reach = [](int64_t keys_seen) {
    return static_cast<double>(std::min<int64_t>(keys_seen, INT32_MAX));
  };
  if (band.before >= 0) also(distance >= -reach(band.before));
  if (band.after >= 0) also(distance <= reach(band.after));
  return visible;
}

Value repeat_heads(Value x, int64_t axis, int64_t heads) {
  if (x.extent(axis) == heads) return x;
  if (x.extent(axis) == 0) invalid("{} has no heads", to_string(x.info()));
  const int64_t repeats = divide_extent(heads, x.extent(axis), "the number of heads");
  return gather(x, iota(x.graph(), heads) / static_cast<double>(repeats), axis);
}

AttentionStages attend_in_pieces(const Attention& layer, Values inputs, Value sinks) {
  InputInfos infos;
  for (const Value x : inputs)
    infos.push_back(x.is_present() ? std::optional(x.info()) : std::nullopt);
  const Operation valid(layer, std::move(infos));
  inputs.resize(5);
  const Value query = inputs[0];
  const Value key = inputs[1];
  const Value mask = inputs[3];
  const Value lengths = inputs[4].is_present() ? for_each_sample(inputs[4], query.rank()) : Value();

  AttentionStages stages{.scaled = matmul_by_group(query, key, true) * layer.scale};
  stages.capped = stages.scaled;
  if (layer.softcap > 0)
    stages.capped =
        activate(ActivationFunction::Tanh, stages.scaled / layer.softcap) * layer.softcap;
  stages.masked = mask.is_present() ? stages.capped + mask : stages.capped;
  const auto weigh = [&](Value scores) {
    const Value weights = softmax_with_sinks(scores, sinks);
    return layer.zeroes_nan ? where(equal(weights, weights), weights, 0) : weights;
  };
  if (!layer.causal && layer.window == 0 && !lengths.is_present()) {
    stages.weights = weigh(stages.masked);
    stages.output = matmul_by_group(stages.weights, inputs[2], false);
    return stages;
  }

  const Value first = (lengths.is_present() ? lengths : length_of(key, -2)) - length_of(query, -2);
  const Value visible = visible_keys(indices_of(key, -2), indices_of(query, -2), first,
                                     {layer.window - 1, layer.causal ? 0 : -1}, lengths);
  stages.masked = where(visible, stages.masked, -kInfinity);
  stages.weights = where(visible, weigh(stages.masked), 0);
  stages.output = weigh_visible_values(stages.weights, inputs[2], visible);
  return stages;
}

}  // namespace lamina
