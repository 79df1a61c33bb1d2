// ONNX Runtime's GroupQueryAttention: a decoder's rotation, cache and attention in one operator.

#include "core/checked.h"
#include "lamina/layers/normalization.h"
#include "layers/extents.h"
#include "onnx/operators/heads.h"
#include "onnx/operators/translators.h"

namespace lamina::onnx {
namespace {

class GroupQuery {
 public:
  explicit GroupQuery(const Operator& op)
      : op_(op), heads_(op.count("num_heads")), groups_(op.count("kv_num_heads")) {
    refuse_other_caches();
    op[kQuery].require_rank("query", 3, 3);
    op[kLastPositions].require_rank("seqlens_k", 0, 2);
    const Value tokens = length_of(op[kQuery], 1);
    lengths_ = for_each_sample(op[kLastPositions], 1) + 1;
    // A first prompt may be padded on the right, and is then longer than its length says.
    starts_ = op.has(kQueryLengths) ? lengths_ - for_each_sample(op[kQueryLengths], 1)
                                    : maximum(lengths_ - tokens, 0);
    if (is_causal()) lengths_ = starts_ + tokens;
  }

  Values translate() const {
    const Values parts = unpacked();
    const Value query = prepared(split_heads(parts[0], heads_), kQueryGamma, "q_norm_epsilon");
    const Value key = prepared(split_heads(parts[1], groups_), kKeyGamma, "k_norm_epsilon");
    const AttentionCall call{.query = swap_heads_and_tokens(query),
                             .key = cached(kPastKey, key),
                             .value = cached(kPastValue, split_heads(parts[2], groups_)),
                             .scale = scale_or_default(op_, query),
                             .softcap = op_.real("softcap", 0),
                             .band = band(),
                             .lengths = lengths_,
                             .bias = op_.optional(kBias),
                             .pads_bias = true,
                             .sinks = sinks()};
    return {attend(call).output, call.key, call.value};
  }

 private:
  enum Input : uint8_t {
    kQuery,
    kKey,
    kValue,
    kPastKey,
    kPastValue,
    kLastPositions,
    kTotalLength,
    kCos,
    kSin,
    kPositions,
    kBias,
    kSinks,
    kKeyScale,
    kValueScale,
    kQueryGamma,
    kKeyGamma,
    kQueryLengths,
  };

  void refuse_other_caches() const {
    if (op_.flag("sliding_window_cache")) throw Untranslatable{"its cache is a sliding window"};
    const auto is_quantized = [&](std::string_view type) {
      return op_.has(type) && op_.text(type) != "NONE";
    };
    if (is_quantized("k_quant_type") || is_quantized("v_quant_type"))
      throw Untranslatable{"its cache is quantised"};
  }

  bool is_causal() const { return op_.flag("causal", true); }

  Band band() const {
    const int64_t window = op_.integer("local_window_size", -1);
    if (window == 0) throw Untranslatable{"attribute 'local_window_size' is 0"};
    return {window > 0 ? window - 1 : -1, is_causal() ? 0 : -1};
  }

  Value sinks() const {
    if (op_.has(kSinks)) return reshape(op_[kSinks], {heads_, 1, 1});
    return op_.integer("smooth_softmax", 0) == 1 ? scalar_like(op_[kQuery], 0) : Value();
  }

  Values unpacked() const {
    if (op_.has(kKey)) return {op_[kQuery], op_[kKey], op_[kValue]};
    const int64_t depth =
        divide_extent(op_[kQuery].extent(2), heads_ + (2 * groups_), "the packed size");
    return split(op_[kQuery], 2, {heads_ * depth, groups_ * depth, groups_ * depth});
  }

  /// [N, T, 1].
  Value positions() const {
    const Value steps = unsqueeze(indices_of(op_[kQuery], 1), 1);
    if (!op_.has(kPositions)) return for_each_sample(starts_, 3) + steps;
    op_[kPositions].require_rank("position_ids", 2, 2);
    const Value given = unsqueeze(op_[kPositions], 2);
    if (op_.has(kQueryLengths)) return given;
    // A first prompt counts on from the first of them.
    const Value first = slice(slice(given, 0, 0, 1), 1, 0, 1);
    return where(equal(op_[kTotalLength], length_of(op_[kQuery], 1)),
                 first + cast(steps, given.type()), given);
  }

  /// Normalises and turns the heads of [N, T, heads, D], as far as the node asks.
  Value prepared(Value x, Input gamma, std::string_view epsilon) const {
    if (op_.has(gamma)) {
      const RmsNormalization layer{op_.real(epsilon, op_.real("qk_norm_epsilon", 1e-6F))};
      x = add_layer(layer, {x, op_[gamma]});
    }
    // A layer that shares another's cache has no keys of its own.
    if (!op_.flag("do_rotary") || x.dim(1) == 0) return x;
    const int64_t depth = checked_mul(op_[kCos].extent(-1), 2);
    const RotaryEmbedding layer{checked_cast<int32_t>(depth, "the rotated depth"),
                                op_.flag("rotary_interleaved")};
    return add_layer(layer, {x, op_[kCos], op_[kSin], positions()});
  }

  static std::vector<TensorId> span_of(Graph& graph, std::span<const TensorId> inputs) {
    const int64_t total = Value(graph, inputs[0]).integer();
    if (total < 0) invalid("total_sequence_length is {}", total);
    return {graph.add_constant(Tensor({{0, total}}))};
  }

  /// Only the span waits for the total length, and all of a model's layers can share it.
  Value cached(Input past, Value x) const {
    const Value update = swap_heads_and_tokens(x);
    if (!op_.has(past)) return update;
    op_[past].require_rank("each of past_key and past_value", 4, 4);
    const Value span = defer_one("Fill", {op_[kTotalLength]}, {0},
                                 {DataType::Float32, {0, unknown_dim(op_.graph())}}, span_of);
    return add_layer(CacheUpdate{.axis = 2}, {op_[past], update, starts_, span});
  }

  const Operator& op_;
  int64_t heads_;
  int64_t groups_;
  /// For each sample: the keys in use, and where the new ones go.
  Value lengths_;
  Value starts_;
};

Values group_query_attention(const Operator& op) { return GroupQuery(op).translate(); }

constexpr Translator kGroupQueryTranslators[] = {
    {"com.microsoft.GroupQueryAttention", group_query_attention,
     "query key value past_key past_value seqlens_k $total_sequence_length cos_cache sin_cache "
     "position_ids attention_bias head_sink k_scale v_scale q_norm_weight k_norm_weight "
     "query_seqlens",
     "causal do_rotary k_norm_epsilon k_quant_type kv_cache_bit_width kv_num_heads "
     "local_window_size num_heads q_norm_epsilon qk_norm_epsilon qk_output rotary_interleaved "
     "scale sliding_window_cache smooth_softmax softcap v_quant_type"},
};

}  // namespace

Translators group_query_translators() { return kGroupQueryTranslators; }

}  // namespace lamina::onnx
