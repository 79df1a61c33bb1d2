#include "lamina/layers/indexing.h"
#include "lamina/layers/attention.h"

#include "onnx/operators/translators.h"

namespace lamina::onnx {
namespace {

Values translate_gather(const Operator& op) {
  return {gather(op[0], op[1], op.integer("axis", 0))};
}

Values gather_elements(const Operator& op) {
  return {add_layer(GatherElements{op.int32("axis", 0)}, {op[0], op[1]})};
}

Values gather_nd(const Operator& op) {
  return {add_layer(GatherNd{op.int32("batch_dims", 0)}, {op[0], op[1]})};
}

Values scatter(const Operator& op, const std::function<Layer(ScatterFunction)>& layer) {
  using enum ScatterFunction;
  constexpr std::array kFunctions = {Update, Add, Mul, Max, Min};
  const size_t reduction = op.choice("reduction", {"none", "add", "mul", "max", "min", "mean"});
  if (reduction < kFunctions.size())
    return {add_layer(layer(kFunctions[reduction]), {op[0], op[1], op[2]})};

  const Value sums = add_layer(layer(Add), {widened(op[0]), op[1], widened(op[2])});
  const auto ones = [&](Value like) { return filled(op.graph(), sums.type(), like.shape(), 1); };
  const Value counts = add_layer(layer(Add), {ones(op[0]), op[1], ones(op[2])});
  const auto divide = is_float(sums.type()) ? BinaryOperation::Div : BinaryOperation::FloorDiv;
  return {cast(binary(divide, sums, counts), op[0].type())};
}

Values scatter_elements(const Operator& op) {
  return scatter(
      op, [&](ScatterFunction function) { return ScatterElements{op.int32("axis", 0), function}; });
}

Values scatter_nd(const Operator& op) {
  return scatter(op, [](ScatterFunction function) { return ScatterNd{function}; });
}

Values tensor_scatter(const Operator& op) {
  const Value cache = op[0];
  const Value update = op[1];
  const int32_t axis = cache.axis(op.integer("axis", -2));
  if (op.choice("mode", {"linear", "circular"}) == 0) {
    // Clamping keeps a start that is far out of range from wrapping into it.
    const Value starts = op.has(2) ? cast(clamp(op[2], INT32_MIN, INT32_MAX), DataType::Int32)
                                   : scalar(op.graph(), DataType::Int32, 0);
    return {add_layer(CacheUpdate{axis}, {cache, update, starts})};
  }
  // Whole rows move, so both tensors become lists of the rows that lie along the axis.
  const Integers planes = part(cache.shape(), 0, axis);
  const Integers row = part(cache.shape(), axis + 1);
  const int64_t length = cache.extent(axis);
  Value positions = iota(op.graph(), update.extent(axis));
  if (op.has(2)) positions = positions + along(op[2], 0, axis + 1);
  const Value firsts = reshape(iota(op.graph(), product(planes)), joined(planes, {1}));
  const Value rows =
      (firsts * static_cast<double>(length)) + floor_mod(positions, static_cast<double>(length));
  const Value listed = reshape(cache, joined({checked_mul(product(planes), length)}, row));
  return {reshape(add_layer(ScatterNd{}, {listed, unsqueeze(rows, -1), update}), cache.shape())};
}

Values reverse_sequence(const Operator& op) {
  return {reverse_sequences(op[0], op[1], op.integer("time_axis", 0), op.integer("batch_axis", 1))};
}

constexpr Translator kIndexingTranslators[] = {
    {"Gather", translate_gather, "data indices", "axis"},
    {"GatherElements", gather_elements, "data indices", "axis"},
    {"GatherND", gather_nd, "data indices", "batch_dims"},
    {"ReverseSequence", reverse_sequence, "input sequence_lens", "batch_axis time_axis"},
    {"Scatter", scatter_elements, "data indices updates", "axis"},
    {"ScatterElements", scatter_elements, "data indices updates", "axis reduction"},
    {"ScatterND", scatter_nd, "data indices updates", "reduction"},
    {"TensorScatter", tensor_scatter, "past_cache update write_indices", "axis mode"},
};

}  // namespace

Translators indexing_translators() { return kIndexingTranslators; }

}  // namespace lamina::onnx
