#include "core/checked.h"
#include "layers/extents.h"
#include "onnx/operators/heads.h"
#include "onnx/operators/translators.h"

namespace lamina::onnx {
namespace {

/// Turns an input that is [N, T, heads * D] or [N, heads, T, D]. The positions are [N, T], and
/// without them each table is [N, T, pairs].
Value rotate_heads(const Operator& op, int64_t heads, Value cos, Value sin, Value positions) {
  op[0].require_rank("the input", 3, 4);
  const bool is_packed = op[0].rank() == 3;
  // The layer rounds only once, and CpuAcc reads float16 where it lies.
  const DataType type = op[0].type() == DataType::BFloat16 ? DataType::Float32 : op[0].type();
  const Value x = cast(is_packed ? split_heads(op[0], heads) : op[0], type);
  if (type != op[0].type()) {
    cos = widened(cos);
    sin = widened(sin);
  }
  const RotaryEmbedding layer{std::max(op.int32("rotary_embedding_dim", 0), 0),
                              op.flag("interleaved")};
  const int64_t pairs =
      divide_extent(layer.depth > 0 ? layer.depth : x.extent(3), 2, "the rotated depth");
  if (cos.dim(-1).is_number() && cos.dim(-1) != pairs)
    invalid("cos_cache is {}; {} columns are expected", to_string(cos.info()), pairs);
  const auto for_all_heads = [&](Value rows) { return unsqueeze(rows, is_packed ? 2 : 1); };
  const Value y = positions.is_present()
                      ? add_layer(layer, {x, cos, sin, for_all_heads(positions)})
                      : add_layer(layer, {x, for_all_heads(cos), for_all_heads(sin)});
  return reshape_as(cast(y, op[0].type()), op[0].dims());
}

Values rotary_embedding(const Operator& op) {
  const int64_t heads = op[0].rank() == 3 ? op.count("num_heads") : 0;
  return {rotate_heads(op, heads, op[1], op[2], op.optional(3))};
}

Values microsoft_rotary_embedding(const Operator& op) {
  if (const float scale = op.real("scale", 1); scale != 1)
    throw Untranslatable{fmt::format("attribute 'scale' is {}", scale)};
  Value positions = op[1];
  if (positions.rank() < 2) {
    const Value first = as_scalar(positions, "position_ids");
    positions = unsqueeze(cast(indices_of(op[0], -2), first.type()) + first, 0);
  }
  int64_t heads = 0;
  if (op[0].rank() == 3 && op.integer("rotary_embedding_dim", 0) > 0) {
    heads = op.count("num_heads");
  } else if (op[0].rank() == 3) {
    const int64_t depth = checked_mul(op[2].extent(-1), 2);
    if (depth == 0) invalid("cos_cache is {}, and has no columns", to_string(op[2].info()));
    heads = std::max<int64_t>(divide_extent(op[0].extent(2), depth, "the hidden size"), 1);
  }
  return {rotate_heads(op, heads, op[2], op[3], positions)};
}

constexpr Translator kRotaryTranslators[] = {
    {"RotaryEmbedding", rotary_embedding, "X cos_cache sin_cache position_ids",
     "interleaved num_heads rotary_embedding_dim"},
    {"com.microsoft.RotaryEmbedding", microsoft_rotary_embedding,
     "input position_ids cos_cache sin_cache",
     "interleaved is_packed_batching num_heads rotary_embedding_dim scale"},
};

}  // namespace

Translators rotary_translators() { return kRotaryTranslators; }

}  // namespace lamina::onnx
