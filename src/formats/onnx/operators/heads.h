#pragma once

// What the attention operators share. None of it needs the number of samples or of tokens.

#include <cstdint>

#include "graph/attention_pieces.h"
#include "onnx/operator.h"

namespace lamina::onnx {

/// From [N, T, heads * D] to [N, T, heads, D].
Value split_heads(Value x, int64_t heads);
/// From [N, T, heads, D] to [N, heads, T, D], and back.
Value swap_heads_and_tokens(Value x);
float default_scale(int64_t depth);
/// The attribute `scale` of ONNX Runtime's operators, for which 0 means the default.
float scale_or_default(const Operator& op, Value query);

/// One operator's attention. The query, the key and the value are [N, heads, T, D].
struct AttentionCall {
  Value query;
  /// These two include any past.
  Value key;
  Value value;
  float scale = 1;
  float softcap = 0;
  Band band{};
  /// The keys that come before the first query, unless there are `lengths`.
  Value past{};
  /// Whether the queries are known to belong to the last keys.
  bool is_aligned = false;
  /// As the `Attention` layer takes them.
  Value lengths{};
  /// Added to the scores.
  Value bias{};
  /// Whether the bias may be too short, and then hides the other keys.
  bool pads_bias = false;
  /// Whether a query gives zeros, and not NaN, if the bias hides every key.
  bool zeroes_blind_queries = false;
  Value sinks{};
  bool wants_scores = false;
  /// Whether the output is [N, T, heads * D].
  bool merges_heads = true;
};

/// Only the output is sure to be there, unless the call wants scores. It is computed in float32 at
/// least, and has the query's type.
AttentionStages attend(const AttentionCall& call);

}  // namespace lamina::onnx
