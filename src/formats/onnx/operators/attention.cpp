#include <cmath>

#include "lamina/layers/attention.h"
#include "lamina/layers/matrix.h"
#include "lamina/layers/normalization.h"
#include "layers/extents.h"
#include "onnx/loop.h"
#include "onnx/operators/translators.h"

namespace lamina::onnx {
namespace {

/// From [N, T, heads * D] to [N, T, heads, D].
Value split_heads(Value x, int64_t heads) {
  x.require_rank("a sequence", 3, 3);
  return reshape(
      x, {x.extent(0), x.extent(1), heads, divide_extent(x.extent(2), heads, "the hidden size")});
}

Value merge_heads(Value x) {
  return reshape(x, {x.extent(0), x.extent(1), x.extent(2) * x.extent(3)});
}

/// Repeats each head along `axis` until there are `heads`.
Value repeat_heads(Value x, int64_t axis, int64_t heads) {
  if (x.extent(axis) == heads) return x;
  if (x.extent(axis) == 0) invalid("{} has no heads", to_string(x.info()));
  const int64_t repeats = divide_extent(heads, x.extent(axis), "the number of heads");
  return gather(x, iota(x.graph(), heads) / static_cast<double>(repeats), axis);
}

float default_scale(int64_t depth) {
  return depth > 0 ? 1 / std::sqrt(static_cast<float>(depth)) : 1;
}

enum AttentionInput : uint8_t { kQuery, kKey, kValue, kMask, kPastKey, kPastValue, kValidKeys };

/// Which keys each query may see, by the causal flag, the window and the number of valid keys.
Value visible_keys(const Operator& op, int64_t queries, int64_t keys) {
  const int64_t left = op.integer("left_window_size", -1);
  const int64_t right = op.flag("is_causal") ? 0 : op.integer("right_window_size", -1);
  if (left < 0 && right < 0 && !op.has(kValidKeys)) return {};
  const Value key = iota(op.graph(), keys);
  Value position = iota(op.graph(), queries, 1);
  Value visible = scalar(op.graph(), DataType::Bool, 1);
  if (op.has(kValidKeys)) {
    const Value valid = along(op[kValidKeys], 0, 4);
    position = position + (valid - static_cast<double>(queries));
    visible = key < valid;
  } else if (op.has(kPastKey)) {
    position = position + static_cast<double>(op[kPastKey].extent(2));
  }
  if (left >= 0) visible = both(visible, position - key <= static_cast<double>(left));
  if (right >= 0) visible = both(visible, key - position <= static_cast<double>(right));
  return visible;
}

/// What is added to the scores, if anything is.
Value attention_bias(const Operator& op, DataType type, int64_t queries, int64_t keys) {
  Value bias;
  if (op.has(kMask)) {
    const Value mask = op[kMask];
    bias = mask.type() == DataType::Bool ? where(mask, scalar(op.graph(), type, 0), -kInfinity)
                                         : cast(mask, type);
    bias = pad(bias, -1, 0, keys - bias.extent(-1), -kInfinity);
  }
  const Value visible = visible_keys(op, queries, keys);
  if (!visible.is_present()) return bias;
  return where(visible, bias.is_present() ? bias : scalar(op.graph(), type, 0), -kInfinity);
}

/// Gives the output, and the scores at the stage that `qk_matmul_output_mode` names.
Values attend(const Operator& op, Value query, Value key, Value value) {
  const float scale = op.real("scale", default_scale(query.extent(3)));
  const float cap = op.real("softcap", 0);
  const Value bias = attention_bias(op, query.type(), query.extent(2), key.extent(2));
  // A query that may see no key gives zeros, where softmax would give NaN.
  const Value sees_a_key =
      bias.is_present() ? reduce(ReduceOperation::Any, not_equal(bias, -kInfinity), {-1}, true)
                        : Value();
  const auto guarded = [&](Value x) { return bias.is_present() ? where(sees_a_key, x, 0) : x; };
  if (cap <= 0 && !op.wants(3))
    return {guarded(add_layer(Attention{scale}, {query, key, value, guarded(bias)})), {}};

  const Value raw = matmul(query, key, true) * scale;
  const Value capped = cap > 0 ? activate(ActivationFunction::ScaledTanh, raw, cap, 1 / cap) : raw;
  const Value biased = bias.is_present() ? capped + bias : capped;
  const Value weights = guarded(add_layer(Softmax{}, {guarded(biased)}));
  const Values stages{raw, capped, biased, weights};
  const auto mode = static_cast<uint64_t>(op.integer("qk_matmul_output_mode", 0));
  if (mode >= stages.size())
    throw Untranslatable{fmt::format("attribute 'qk_matmul_output_mode' is {}", mode)};
  return {matmul(weights, value), stages[mode]};
}

Values attention(const Operator& op) {
  const bool is_packed = op[kQuery].rank() == 3;
  const auto by_head = [&](AttentionInput slot, std::string_view heads) {
    op[slot].require_rank("each of Q, K and V", is_packed ? 3 : 4, is_packed ? 3 : 4);
    return is_packed ? move_axis(split_heads(op[slot], op.count(heads)), 2, 1) : op[slot];
  };
  const auto after = [&](AttentionInput past, Value x) {
    return op.has(past) ? concat({op[past], x}, 2) : x;
  };
  const Value query = widened(by_head(kQuery, "q_num_heads"));
  const Value key = after(kPastKey, by_head(kKey, "kv_num_heads"));
  const Value value = after(kPastValue, by_head(kValue, "kv_num_heads"));
  const auto for_query = [&](Value x) {
    return repeat_heads(cast(x, query.type()), 1, query.extent(1));
  };
  const Values results = attend(op, query, for_query(key), for_query(value));
  const Value y = is_packed ? merge_heads(move_axis(results[0], 1, 2)) : results[0];
  return {cast(y, op[kQuery].type()), key, value, cast(results[1], op[kQuery].type())};
}

Values rotary_embedding(const Operator& op) {
  op[0].require_rank("X", 3, 4);
  const bool is_packed = op[0].rank() == 3;
  const Value x = is_packed ? split_heads(op[0], op.count("num_heads")) : op[0];
  const int64_t depth = x.extent(3);
  const int64_t rotated =
      op.integer("rotary_embedding_dim", 0) > 0 ? op.integer("rotary_embedding_dim") : depth;
  const int64_t half = divide_extent(rotated, 2, "the rotated depth");
  const auto table = [&](size_t slot) {
    return unsqueeze(op.has(3) ? gather(op[slot], op[3], 0) : op[slot], is_packed ? 2 : 1);
  };
  const Value cos = table(1);
  const Value sin = table(2);

  const bool is_interleaved = op.flag("interleaved");
  const int64_t pair_axis = is_interleaved ? 4 : 3;
  const Integers outer = part(x.shape(), 0, 3);
  const Value pairs =
      reshape(slice(x, 3, 0, rotated),
              joined(outer, is_interleaved ? Integers{half, 2} : Integers{2, half}));
  const Value real = pick(pairs, pair_axis, 0);
  const Value imaginary = pick(pairs, pair_axis, 1);
  const Value turned =
      stack({(cos * real) - (sin * imaginary), (sin * real) + (cos * imaginary)}, pair_axis);
  Value y = reshape(turned, joined(outer, {rotated}));
  if (rotated < depth) y = concat({y, slice(x, 3, rotated, depth - rotated)}, 3);
  return {reshape(y, op[0].shape())};
}

/// One token of linear attention. The state is [N, heads, keys, values]; the query is [N, heads,
/// queries for each, keys], and the key, value, decay and rate are rows [N, heads, 1, ...].
Values linear_attention_step(const Turn& turn, bool decays, bool corrects) {
  const Value key = turn.sequences[1];
  Value state = turn.states[0];
  Value update = turn.sequences[2];
  if (decays) state = state * move_axis(turn.sequences[3], 2, 3);
  if (corrects) update = turn.sequences.back() * (update - matmul(key, state));
  state = state + (move_axis(key, 2, 3) * update);
  return {state, matmul(turn.sequences[0], state)};
}

Values linear_attention(const Operator& op) {
  enum : uint8_t { kPastState = 3, kDecay, kRate };
  const size_t rule = op.choice("update_rule", {"gated_delta", "gated", "delta", "linear"});
  const bool decays = rule < 2;
  const bool corrects = rule % 2 == 0;
  const int64_t heads =
      op.count(op.integer("v_num_heads", 0) != 0 ? "v_num_heads" : "kv_num_heads");
  const auto unpacked = [&](size_t slot, int64_t count) {
    return split_heads(cast(op[slot], DataType::Float32), count);
  };
  const auto rows = [&](Value x) { return move_axis(unsqueeze(x, 3), 1, 0); };

  Value query = unpacked(kQuery, op.count("q_num_heads"));
  query = repeat_heads(query, 2, std::max(heads, query.extent(2)));
  const Value value = unpacked(kValue, heads);
  const int64_t batch = query.extent(0);
  const int64_t depth = query.extent(3);
  const int64_t sharing = divide_extent(query.extent(2), heads, "the number of query heads");
  Turn start{{op.has(kPastState) ? cast(op[kPastState], DataType::Float32)
                                 : filled(op.graph(), DataType::Float32,
                                          {batch, heads, depth, value.extent(3)}, 0)},
             {move_axis(reshape(query, {batch, query.extent(1), heads, sharing, depth}), 1, 0),
              rows(repeat_heads(unpacked(kKey, op.count("kv_num_heads")), 2, heads)), rows(value)}};
  if (decays) start.sequences.push_back(rows(unary(UnaryOperation::Exp, unpacked(kDecay, heads))));
  if (corrects)
    start.sequences.push_back(rows(unpacked(kRate, op[kRate].extent(-1) == 1 ? 1 : heads)));

  const Values results = scan(start, [&](const Turn& turn) {
    Values next = linear_attention_step(turn, decays, corrects);
    if (op.wants(2)) next.push_back(next[0]);
    return next;
  });
  const float scale = op.real("scale", 0) != 0 ? op.real("scale", 0) : default_scale(depth);
  const Value y = reshape(move_axis(results[1], 0, 1),
                          {batch, query.extent(1), checked_mul(query.extent(2), value.extent(3))}) *
                  scale;
  const DataType state_type = op[op.has(kPastState) ? size_t{kPastState} : size_t{kQuery}].type();
  return {cast(y, op[kQuery].type()), cast(results[0], state_type),
          op.wants(2) ? cast(move_axis(results[2], 0, 1), state_type) : Value()};
}

constexpr Translator kAttentionTranslators[] = {
    {"Attention", attention, "Q K V attn_mask past_key past_value nonpad_kv_seqlen",
     "is_causal kv_num_heads left_window_size q_num_heads qk_matmul_output_mode right_window_size "
     "scale softcap softmax_precision"},
    {"LinearAttention", linear_attention, "query key value past_state decay beta",
     "chunk_size kv_num_heads q_num_heads scale update_rule v_num_heads"},
    {"RotaryEmbedding", rotary_embedding, "X cos_cache sin_cache position_ids",
     "interleaved num_heads rotary_embedding_dim", kWidens},
};

}  // namespace

Translators attention_translators() { return kAttentionTranslators; }

}  // namespace lamina::onnx
