#include "layers/extents.h"
#include "onnx/loop.h"
#include "onnx/operators/heads.h"
#include "onnx/operators/translators.h"

namespace lamina::onnx {
namespace {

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
  enum : uint8_t { kQuery, kKey, kValue, kPastState, kDecay, kRate };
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
  const float scale = scale_or_default(op, query);
  const Value y = reshape(move_axis(results[1], 0, 1),
                          {batch, query.extent(1), checked_mul(query.extent(2), value.extent(3))}) *
                  scale;
  const DataType state_type = op[op.has(kPastState) ? size_t{kPastState} : size_t{kQuery}].type();
  return {cast(y, op[kQuery].type()), cast(results[0], state_type),
          op.wants(2) ? cast(move_axis(results[2], 0, 1), state_type) : Value()};
}

constexpr Translator kLinearAttentionTranslators[] = {
    {"LinearAttention", linear_attention, "query key value past_state decay beta",
     "chunk_size kv_num_heads q_num_heads scale update_rule v_num_heads"},
};

}  // namespace

Translators linear_attention_translators() { return kLinearAttentionTranslators; }

}  // namespace lamina::onnx
