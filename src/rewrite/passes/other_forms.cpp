#include "rewrite/passes/other_forms.h"

#include <limits>

#include "graph/codes.h"
#include "lamina/layers/conversion.h"
#include "lamina/layers/matrix.h"
#include "lamina/layers/recurrent.h"

namespace lamina {
namespace {

Value as_float32(Value x) { return cast(x, DataType::Float32); }

/// The values that `DynamicQuantize` leaves of `x`.
Value rounded_by_tensor(Value x) {
  const Values parts = add_multi(DynamicQuantize{}, {x});
  return (as_float32(parts[0]) - as_float32(parts[2])) * parts[1];
}

Values plain_dynamic_quantization(Value x) {
  const Integers all = axis_range(0, x.rank());
  const Value low = minimum(reduce(ReduceOperation::Min, x, all), 0);
  const Value range = maximum(reduce(ReduceOperation::Max, x, all), 0) - low;
  const Value step = (range / 255) + (range * 0);  // NaN if the range is infinite.
  const Value scale = where(equal(range, 0), 1, maximum(step, std::numeric_limits<float>::min()));
  const Value zero = unary(UnaryOperation::Round, 0 - (low / scale));
  return {cast(unary(UnaryOperation::Round, x / scale) + zero, DataType::UInt8), scale,
          cast(zero, DataType::UInt8)};
}

/// Constant codes need none of this, since they are folded.
Values plain_decompression(const Decompress& layer, const Values& in) {
  const Value codes = in[0];
  if (is_4_bit(codes.type()) || codes.is_constant()) return {};
  const auto for_each_code = [&](Value blocks) {
    if (layer.block == 0) return blocks;
    return gather(blocks, iota(codes.graph(), codes.extent(layer.axis)) / layer.block, layer.axis);
  };
  const Value steps = in[2].is_present() ? as_float32(codes) - for_each_code(as_float32(in[2]))
                                         : as_float32(codes) - layer.zero_point;
  return {in[1].is_present() ? steps * for_each_code(in[1]) : steps};
}

Values plain_dense(const CompressedFullyConnected& layer, const Values& in) {
  const int32_t depth = layer.inputs_major ? 0 : 1;
  const Value weights =
      is_float(in[1].type())
          ? as_float32(in[1])
          : Codes{{depth, layer.block, layer.zero_point}, in[1], in[3], in[4]}.decompressed();
  const bool rounds = layer.input_quantization == InputQuantization::ByTensor;
  return {add_layer(FullyConnected{}, {rounds ? rounded_by_tensor(in[0]) : in[0],
                                       move_axis(weights, depth, 1), in[2]})};
}

/// A matrix of codes with a vector of scales and one of zero points, either of which may be absent.
Value decompress_channels(Value codes, int32_t depth, Value scales, Value zero_points) {
  const auto as_blocks = [&](Value x) { return x.is_present() ? unsqueeze(x, depth) : x; };
  return Codes{{depth}, codes, as_blocks(scales), as_blocks(zero_points)}.decompressed();
}

Values plain_convolution(const CompressedConvolution2d& layer, const Values& in) {
  const Integers shape = in[1].shape();
  const Value filters = reshape(in[1], {shape[0], product(part(shape, 1))});
  const Convolution2d plain{layer.strides,   layer.dilations, layer.padding, layer.pad_before,
                            layer.pad_after, layer.groups,    layer.layout};
  return {add_layer(plain, {layer.by_sample ? in[0] : rounded_by_tensor(in[0]),
                            reshape(decompress_channels(filters, 1, in[3], in[4]), shape), in[2]})};
}

Values plain_lstm(const CompressedLstm& layer, const Values& in) {
  namespace from = compressed_lstm_slot;
  const int64_t units = in[from::kRecurrentWeights].extent(0);
  Values slots(lstm_slot::kCount);
  slots[lstm_slot::kInput] = in[from::kInput];
  slots[lstm_slot::kOutputState] = in[from::kOutputState];
  slots[lstm_slot::kCellState] = in[from::kCellState];
  const auto fill = [&](size_t slot, Value gates) {
    for (const int64_t gate : {0, 2, 3, 1}) slots[slot++] = slice(gates, 0, gate * units, units);
  };
  const auto matrix = [&](size_t slot) {
    return transpose(decompress_channels(in[slot], 0, in[slot + 1], in[slot + 2]), {1, 0});
  };
  fill(lstm_slot::kInputWeights, matrix(from::kInputWeights));
  fill(lstm_slot::kRecurrentWeights, matrix(from::kRecurrentWeights));
  fill(lstm_slot::kBiases, in[from::kBias]);
  return add_multi(UnidirectionalSequenceLstm{.time_major = true, .reverse = layer.reverse}, slots);
}

Values plain_layers(const Layer& layer, const Values& in) {
  if (const auto* own = layer.get_if<Decompress>()) return plain_decompression(*own, in);
  if (const auto* own = layer.get_if<CompressedFullyConnected>()) return plain_dense(*own, in);
  if (const auto* own = layer.get_if<CompressedConvolution2d>()) return plain_convolution(*own, in);
  if (const auto* own = layer.get_if<CompressedLstm>()) return plain_lstm(*own, in);
  return layer.is<DynamicQuantize>() ? plain_dynamic_quantization(in[0]) : Values();
}

}  // namespace

Replacement transpose_weights(Rewriter& graph, const Node& node) {
  const auto* layer = node.layer.get_if<FullyConnected>();
  if (layer == nullptr || !layer->inputs_major || !graph.is_constant(node.inputs[1]))
    return std::nullopt;
  std::vector<TensorId> inputs = node.inputs;
  inputs[1] = transpose(graph[inputs[1]], {1, 0}).id();
  return graph.rebuild(node, FullyConnected{}, std::move(inputs));
}

Replacement widen_around_weights(Rewriter& graph, const Node& node) {
  const auto* layer = node.layer.get_if<FullyConnected>();
  if (layer == nullptr) return std::nullopt;
  const Value weights = graph[node.inputs[1]];
  if (weights.type() != DataType::Float16 || !weights.is_constant() ||
      !are_large_weights(weights.info()))
    return std::nullopt;
  const Value result = add_layer(CompressedFullyConnected{layer->inputs_major},
                                 {add_layer(ConvertFp16ToFp32{}, {graph[node.inputs[0]]}), weights,
                                  as_float32(graph[input_of(node, 2)])});
  return replaced_by(add_layer(ConvertFp32ToFp16{}, {result}));
}

Replacement expand_compressed(Rewriter& graph, const Node& node) {
  Values inputs = values_of(graph.graph(), node.inputs);
  inputs.resize(std::max(inputs.size(), node.layer.type().inputs.size()));
  const Values outputs = plain_layers(node.layer, inputs);
  return outputs.empty() ? std::nullopt : Replacement(ids_of(outputs));
}

}  // namespace lamina
