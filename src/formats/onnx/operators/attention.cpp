#include <array>

#include "onnx/operators/heads.h"
#include "onnx/operators/translators.h"

namespace lamina::onnx {
namespace {

Value bias_of_mask(Value mask, DataType type) {
  if (!mask.is_present() || mask.type() != DataType::Bool) return mask;
  return where(mask, scalar(mask.graph(), type, 0), -kInfinity);
}

Value wanted_scores(const Operator& op, const AttentionStages& stages) {
  const std::array choices{stages.scaled, stages.capped, stages.masked, stages.weights};
  const int64_t mode = op.integer("qk_matmul_output_mode", 0);
  if (mode < 0 || mode >= std::ssize(choices))
    throw Untranslatable{fmt::format("attribute 'qk_matmul_output_mode' is {}", mode)};
  return cast(choices[mode], op[0].type());
}

Values attention(const Operator& op) {
  enum : uint8_t { kQuery, kKey, kValue, kMask, kPastKey, kPastValue, kValidKeys };
  const bool is_packed = op[kQuery].rank() == 3;
  const auto by_head = [&](size_t slot, std::string_view heads) {
    op[slot].require_rank("each of Q, K and V", is_packed ? 3 : 4, is_packed ? 3 : 4);
    return is_packed ? swap_heads_and_tokens(split_heads(op[slot], op.count(heads))) : op[slot];
  };
  const auto after = [&](size_t past, Value x) {
    return op.has(past) ? concat({op[past], x}, 2) : x;
  };
  const Value query = by_head(kQuery, "q_num_heads");
  const Value new_key = by_head(kKey, "kv_num_heads");
  const AttentionCall call{
      .query = query,
      .key = after(kPastKey, new_key),
      .value = after(kPastValue, by_head(kValue, "kv_num_heads")),
      .scale = op.has("scale") ? op.real("scale", 1) : default_scale(query.extent(3)),
      .softcap = op.real("softcap", 0),
      .band = {op.integer("left_window_size", -1),
               op.flag("is_causal") ? 0 : op.integer("right_window_size", -1)},
      .past = op.optional(kPastKey),
      .is_aligned = new_key.dim(2) == query.dim(2),
      .lengths = cast(op.optional(kValidKeys), DataType::Int32),
      .bias = bias_of_mask(op.optional(kMask), widened(query).type()),
      .pads_bias = true,
      .zeroes_blind_queries = true,
      .wants_scores = op.wants(3),
      .merges_heads = is_packed};
  const AttentionStages stages = attend(call);
  return {stages.output, call.key, call.value, op.wants(3) ? wanted_scores(op, stages) : Value()};
}

constexpr Translator kAttentionTranslators[] = {
    {"Attention", attention, "Q K V attn_mask past_key past_value nonpad_kv_seqlen",
     "is_causal kv_num_heads left_window_size q_num_heads qk_matmul_output_mode right_window_size "
     "scale softcap softmax_precision"},
};

}  // namespace

Translators attention_translators() { return kAttentionTranslators; }

}  // namespace lamina::onnx
