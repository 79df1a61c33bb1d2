// ONNX Runtime's first layer of BERT: three look-ups, their sum, and its normalisation.

#include "lamina/layers/normalization.h"
#include "onnx/operators/translators.h"

namespace lamina::onnx {
namespace {

enum EmbeddingInput : uint8_t {
  kWordIds,
  kSegmentIds,
  kWordTable,
  kPositionTable,
  kSegmentTable,
  kEmbeddingGamma,
  kEmbeddingBeta,
  kWordMask,
  kAfterWordMask,
};

/// How many words of each sample the mask keeps.
Value count_words(const Operator& op) {
  if (!op.has(kWordMask)) return filled_as(op[kWordIds], DataType::Int32, {op[kWordIds].dim(0)}, 0);
  return reduce(ReduceOperation::Sum, cast(equal(op[kWordMask], 1), DataType::Int32), {1});
}

/// `decode(slot, x)` gives floats for some elements of that input, so that no table is widened.
Values embed(const Operator& op, Value positions, DataType type,
             const std::function<Value(size_t, Value)>& decode) {
  op[kWordIds].require_rank("input_ids", 2, 2);
  const auto look_up = [&](size_t table, Value ids) {
    op[table].require_rank("each embedding", 2, 2);
    return decode(table, gather(op[table], ids, 0));
  };
  if (!positions.is_present()) positions = indices_of(op[kWordIds], 1);
  Value sum = look_up(kWordTable, op[kWordIds]) + look_up(kPositionTable, positions);
  if (op.has(kSegmentIds)) sum = sum + look_up(kSegmentTable, op[kSegmentIds]);
  const Value y = add_layer(LayerNormalization{op.real("epsilon", kMicrosoftEpsilon)},
                            {sum, decode(kEmbeddingGamma, op[kEmbeddingGamma]),
                             decode(kEmbeddingBeta, op[kEmbeddingBeta])});
  return {cast(y, type), op.wants(1) ? count_words(op) : Value(), cast(sum, type)};
}

Values embed_layer_normalization(const Operator& op) {
  return embed(op, op.optional(kAfterWordMask), op[kWordTable].type(),
               [](size_t, Value x) { return widened(x); });
}

Values quantized_embed_layer_normalization(const Operator& op) {
  return embed(op, {}, DataType::Float32, [&](size_t slot, Value x) {
    // After the mask come five scales, and then five zero points.
    const size_t scale = kAfterWordMask + slot - kWordTable;
    const Value zero = cast(as_scalar(op[scale + 5], "a zero point"), DataType::Float32);
    return (cast(x, DataType::Float32) - zero) * as_scalar(op[scale], "a scale");
  });
}

constexpr Translator kEmbeddingTranslators[] = {
    {"com.microsoft.EmbedLayerNormalization", embed_layer_normalization,
     "input_ids segment_ids word_embedding position_embedding segment_embedding gamma beta mask "
     "position_ids",
     "epsilon mask_index_type"},
    {"com.microsoft.QEmbedLayerNormalization", quantized_embed_layer_normalization,
     "input_ids segment_ids word_embedding_quant position_embedding_quant segment_embedding "
     "gamma_quant beta_quant mask word_embedding_scale position_embedding_scale "
     "segment_embedding_scale gamma_scale beta_scale word_embedding_zero_point "
     "position_embedding_zero_point segment_embedding_zero_point gamma_zero_point beta_zero_point",
     "epsilon"},
};

}  // namespace

Translators embedding_translators() { return kEmbeddingTranslators; }

}  // namespace lamina::onnx
