#include "core/checked.h"
#include "onnx/operators/heads.h"
#include "onnx/operators/translators.h"

namespace lamina::onnx {
namespace {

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

  Value query = unpacked(kQuery, op.count("q_num_heads"));
  query = repeat_heads(query, 2, std::max(heads, query.extent(2)));
  const Value value = unpacked(kValue, heads);
  const Value state = op.has(kPastState)
                          ? cast(op[kPastState], DataType::Float32)
                          : filled_as(query, DataType::Float32,
                                      {query.dim(0), heads, query.dim(3), value.dim(3)}, 0);
  const Values results =
      add_multi(LinearAttention{scale_or_default(op, query), op.wants(2)},
                {query, repeat_heads(unpacked(kKey, op.count("kv_num_heads")), 2, heads), value,
                 state, decays ? unary(UnaryOperation::Exp, unpacked(kDecay, heads)) : Value(),
                 corrects ? cast(op[kRate], DataType::Float32) : Value()});
  const Value y = reshape_as(
      results[0], {query.dim(0), query.dim(1), checked_mul(query.extent(2), value.extent(3))});
  const DataType state_type = op[op.has(kPastState) ? size_t{kPastState} : size_t{kQuery}].type();
  return {cast(y, op[kQuery].type()), cast(results[1], state_type),
          op.wants(2) ? cast(results[2], state_type) : Value()};
}

Values microsoft_linear_attention(const Operator& op) {
  if (const int64_t window = op.integer("state_window", 0); window != 0)
    throw Untranslatable{fmt::format("attribute 'state_window' is {}", window)};
  return linear_attention(op);
}

constexpr Translator kLinearAttentionTranslators[] = {
    {"LinearAttention", linear_attention, "query key value past_state decay beta",
     "chunk_size kv_num_heads q_num_heads scale update_rule v_num_heads"},
    {"com.microsoft.LinearAttention", microsoft_linear_attention,
     "query key value past_state decay beta",
     "chunk_size kv_num_heads q_num_heads scale state_window update_rule"},
};

}  // namespace

Translators linear_attention_translators() { return kLinearAttentionTranslators; }

}  // namespace lamina::onnx
