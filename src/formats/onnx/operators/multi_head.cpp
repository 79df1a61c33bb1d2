// ONNX Runtime's MultiHeadAttention, and its Attention and QAttention, which include the
// projection.

#include "core/checked.h"
#include "core/strings.h"
#include "lamina/layers/matrix.h"
#include "layers/extents.h"
#include "onnx/operators/heads.h"
#include "onnx/operators/translators.h"

namespace lamina::onnx {
namespace {

/// From where each sample's keys end, and perhaps then where they begin, to [N, 1, 1, keys]. The
/// other two inputs are the number of samples and the keys' indices.
std::vector<TensorId> keys_within_bounds(Graph& graph, std::span<const TensorId> inputs) {
  const Values known = values_of(graph, inputs);
  const int64_t samples = known[1].integer();
  const int64_t count = known[0].extent(0);
  if (count != samples && count != 2 * samples)
    invalid("the mask has {} indices for {} samples; one or two for each are expected", count,
            samples);
  const auto bound = [&](int64_t first) {
    return for_each_sample(slice(known[0], 0, first, samples), 4);
  };
  const Value is_before_end = known[2] < bound(0);
  return {
      (count == samples ? is_before_end : both(is_before_end, known[2] >= bound(samples))).id()};
}

/// Whether each key is more than padding, in a shape that broadcasts to the scores'.
Value unpadded_keys(Value mask, Value query, Value key) {
  if (mask.rank() == 4) throw Untranslatable{"its mask has four axes"};
  mask.require_rank("the mask", 1, 3);
  if (mask.rank() == 3) return unsqueeze(mask, 1) > 0;
  if (mask.rank() == 2) return reshape_as(mask, {mask.dim(0), 1, 1, mask.dim(1)}) > 0;
  if (mask.dim(0).is_number() && query.dim(0).is_number() &&
      mask.extent(0) == checked_add(checked_mul(query.extent(0), 3), 2))
    throw Untranslatable{"its mask lists packed sequences"};
  return defer_one("Mask", {cast(mask, DataType::Int32), length_of(query, 0), indices_of(key, 2)},
                   {1}, {DataType::Bool, {query.dim(0), 1, 1, key.dim(2)}}, keys_within_bounds);
}

/// Fills in what the three operators have in common.
AttentionStages attend_with_padding(const Operator& op, AttentionCall call, Value mask) {
  call.scale = scale_or_default(op, call.query);
  if (op.flag("unidirectional")) call.band.after = 0;
  if (mask.is_present()) {
    const Value zero = scalar(op.graph(), widened(call.query).type(), 0);
    const Value padding = where(unpadded_keys(mask, call.query, call.key), zero,
                                op.real("mask_filter_value", -10000));
    call.bias = call.bias.is_present() ? cast(call.bias, zero.type()) + padding : padding;
  }
  return attend(call);
}

/// MultiHeadAttention's query, key and value, each with its bias, as [N, heads, T, D].
Values separate_operands(const Operator& op) {
  const int64_t heads = op.count("num_heads");
  const auto unpacked = [&](Value packed, int64_t index) {
    return reshape_as(slice(packed, 3, index, 1),
                      {packed.dim(0), packed.dim(1), checked_mul(heads, packed.extent(4))});
  };
  Values operands{op[0], op.optional(1), op.optional(2)};
  if (op[0].rank() == 5) {
    operands = {unpacked(op[0], 0), unpacked(op[0], 1), unpacked(op[0], 2)};
  } else if (op[1].rank() == 5) {
    operands = {op[0], unpacked(op[1], 0), unpacked(op[1], 1)};
  } else {
    operands[2] = op[2];
  }
  int64_t biased = 0;
  for (Value& x : operands) {
    // Keys and values that an earlier run has divided into heads have their bias already.
    if (x.rank() == 4 && &x != operands.data()) continue;
    if (op.has(3)) x = x + slice(op[3], 0, biased, x.extent(-1));
    biased = checked_add(biased, x.extent(-1));
    x = swap_heads_and_tokens(split_heads(x, heads));
  }
  return operands;
}

Values multi_head_attention(const Operator& op) {
  enum : uint8_t { kMask = 4, kBias, kPastKey, kPastValue, kPastLength, kBeams };
  if (op.has(kPastLength) || op.has(kBeams))
    throw Untranslatable{"its past and its present share a buffer"};
  const Values operands = separate_operands(op);
  const auto after = [&](size_t past, Value x) {
    return op.has(past) ? concat({op[past], x}, 2) : x;
  };
  const AttentionCall call{.query = operands[0],
                           .key = after(kPastKey, operands[1]),
                           .value = after(kPastValue, operands[2]),
                           .past = op.optional(kPastKey),
                           .is_aligned = operands[0].dim(2) == operands[1].dim(2),
                           .bias = op.optional(kBias),
                           .wants_scores = op.wants(3)};
  const AttentionStages stages = attend_with_padding(op, call, op.optional(kMask));
  return {stages.output, call.key, call.value, cast(stages.masked, op[0].type())};
}

/// Self-attention, from the query, the key and the value side by side. The past and the present are
/// [2, N, heads, T, D].
Values attend_to_itself(const Operator& op, Value projected, Value mask, Value past, Value bias) {
  if (op.flag("do_rotary")) throw Untranslatable{"attribute 'do_rotary' is 1"};
  if (op.flag("past_present_share_buffer"))
    throw Untranslatable{"its past and its present share a buffer"};
  projected.require_rank("the projected input", 3, 3);
  Integers sizes = op.integers("qkv_hidden_sizes");
  if (sizes.empty()) sizes.assign(3, divide_extent(projected.extent(2), 3, "the weights' width"));
  if (sizes.size() != 3) invalid("qkv_hidden_sizes is {}; three are expected", to_string(sizes));
  Values parts = split(projected, 2, sizes);
  for (Value& x : parts) x = swap_heads_and_tokens(split_heads(x, op.count("num_heads")));

  Value present = op.wants(1) || past.is_present() ? stack({parts[1], parts[2]}, 0) : Value();
  if (past.is_present()) {
    present = concat({past, present}, 3);
    parts = {parts[0], pick(present, 0, 0), pick(present, 0, 1)};
  }
  const AttentionCall call{
      .query = parts[0], .key = parts[1], .value = parts[2], .is_aligned = true, .bias = bias};
  return {attend_with_padding(op, call, mask).output, present};
}

Values projecting_attention(const Operator& op) {
  const Value product = matmul(op[0], op[1]);
  return attend_to_itself(op, op.has(2) ? product + op[2] : product, op.optional(3), op.optional(4),
                          op.optional(5));
}

Values quantized_attention(const Operator& op) {
  const Value sums = add_layer(MatMulInteger{}, {op[0], op[1], op.optional(6), op.optional(7)});
  const Value projected = (cast(sums, op[3].type()) * (op[3] * op[4])) + op[2];
  return attend_to_itself(op, projected, op.optional(5), op.optional(8), {});
}

constexpr Translator kMultiHeadTranslators[] = {
    {"com.microsoft.Attention", projecting_attention,
     "input weights bias mask_index past attention_bias past_sequence_length",
     "do_rotary mask_filter_value num_heads past_present_share_buffer qkv_hidden_sizes "
     "rotary_embedding_dim scale unidirectional"},
    {"com.microsoft.MultiHeadAttention", multi_head_attention,
     "query key value bias key_padding_mask attention_bias past_key past_value "
     "past_sequence_length cache_indirection",
     "mask_filter_value num_heads scale unidirectional"},
    {"com.microsoft.QAttention", quantized_attention,
     "input weight bias input_scale weight_scale mask_index input_zero_point weight_zero_point "
     "past",
     "do_rotary mask_filter_value num_heads past_present_share_buffer scale unidirectional"},
};

}  // namespace

Translators multi_head_translators() { return kMultiHeadTranslators; }

}  // namespace lamina::onnx
