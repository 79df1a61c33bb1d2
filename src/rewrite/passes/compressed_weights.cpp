// By now, weights that a file widens to floats have been folded. A large one has not been computed,
// though, and still knows what it comes from.

#include "graph/codes.h"
#include "lamina/layers/conversion.h"
#include "lamina/layers/indexing.h"
#include "lamina/layers/matrix.h"
#include "lamina/layers/movement.h"
#include "rewrite/passes/passes.h"

namespace lamina {
namespace {

bool has_16_bits(DataType type) { return type == DataType::Float16 || type == DataType::BFloat16; }

/// The constant whose values were converted to give `floats`; else absent.
Value converted_from(Rewriter& graph, Value floats) {
  const std::optional<Node> source = graph.folded_from(floats.id());
  const bool converts = source && (source->layer.is<Cast>() || source->layer.is<Dequantize>() ||
                                   source->layer.is<ConvertFp16ToFp32>());
  return converts ? graph[source->inputs[0]] : Value();
}

/// A quantised constant's plain integers, in 4 bits if they were widened from those.
Value narrowest_codes(Rewriter& graph, Value quantized) {
  const std::optional<Node> label = graph.folded_from(quantized.id());
  const bool was_labelled =
      label && label->layer.is<Bitcast>() && graph.info(label->inputs[0]).type == quantized.type();
  const Value floats = was_labelled ? converted_from(graph, graph[label->inputs[0]]) : Value();
  const std::optional<Node> source = graph.folded_from(floats.id());
  if (source && source->layer.is<Decompress>() && source->layer.as<Decompress>().zero_point == 0 &&
      input_of(*source, 1) == kAbsent && input_of(*source, 2) == kAbsent) {
    const Value codes = graph[source->inputs[0]];
    if (byte_type(codes.type()) == quantized.type() &&
        fit_codes(quantized.info().quantization.zero_points(), codes.type()))
      return codes;
  }
  return add_layer(Bitcast{quantized.type()}, {quantized});
}

/// The codes behind a constant of floats. A matrix with one scale gets its blocks along `axis`.
std::optional<Codes> codes_behind(Rewriter& graph, Value floats, int32_t axis) {
  const Value source = converted_from(graph, floats);
  const bool was_narrowed = source.is_present() && source.type() == DataType::Float32;
  const std::optional<Node> node = graph.folded_from((was_narrowed ? source : floats).id());
  if (node && node->layer.is<Decompress>()) {
    return Codes{node->layer.as<Decompress>(), graph[node->inputs[0]], graph[input_of(*node, 1)],
                 graph[input_of(*node, 2)]};
  }
  if (!node || !node->layer.is<Dequantize>() || floats.rank() != 2) return std::nullopt;
  const Value stored = graph[node->inputs[0]];
  if (!is_8_bit(stored.type())) return std::nullopt;
  const Quantization quantization = stored.info().quantization;
  if (quantization.is_per_axis()) axis = quantization.axis() == 0 ? 1 : 0;
  return Codes::of_channels(narrowest_codes(graph, stored), axis, quantization.scales(),
                            quantization.zero_points(),
                            [&](const Tensor& values) { return graph.shared_constant(values); });
}

/// The 16-bit floats behind a float32 constant; else absent.
Value halves_behind(Rewriter& graph, Value floats) {
  const Value source = floats.type() == DataType::Float32 ? converted_from(graph, floats) : Value();
  return source.is_present() && has_16_bits(source.type()) ? source : Value();
}

bool are_large_floats(Value weights) {
  return weights.is_constant() && are_large_weights(weights.info()) &&
         (weights.type() == DataType::Float32 || has_16_bits(weights.type()));
}

Replacement compress_product(Rewriter& graph, const Node& node) {
  const Value x = graph[node.inputs[0]];
  const Value weights = graph[node.inputs[1]];
  const Value bias = graph[input_of(node, 2)];
  if (!are_large_floats(weights)) return std::nullopt;
  const bool inputs_major = node.layer.as<FullyConnected>().inputs_major;
  if (const Value halves = halves_behind(graph, weights); halves.is_present())
    return replaced_by(add_layer(CompressedFullyConnected{inputs_major}, {x, halves, bias}));
  const int32_t depth = inputs_major ? 0 : 1;
  const std::optional<Codes> codes = codes_behind(graph, weights, depth);
  if (!codes || weights.axis(codes->coding.axis) != depth) return std::nullopt;
  return replaced_by(
      cast(codes->product(widened(x), widened(bias), InputQuantization::Never), x.type()));
}

Replacement compress_table(Rewriter& graph, const Node& node) {
  const auto& layer = node.layer.as<Gather>();
  const Value table = graph[node.inputs[0]];
  const Value indices = graph[node.inputs[1]];
  if (!graph.permissions().decompress_in_runs || layer.batch_dims != 0 || !are_large_floats(table))
    return std::nullopt;
  if (const Value halves = halves_behind(graph, table); halves.is_present())
    return replaced_by(cast(gather(halves, indices, layer.axis), table.type()));
  const int32_t axis = table.axis(layer.axis);
  const std::optional<Codes> codes = codes_behind(graph, table, axis == 0 ? 1 : 0);
  if (!codes || !codes->can_gather(axis)) return std::nullopt;
  return replaced_by(cast(codes->gathered(indices, axis), table.type()));
}

Replacement quantize_input(Rewriter& graph, const Node& node) {
  CompressedFullyConnected layer = node.layer.as<CompressedFullyConnected>();
  if (!graph.permissions().quantize_inputs || is_float(graph.info(node.inputs[1]).type) ||
      layer.input_quantization != InputQuantization::Never)
    return std::nullopt;
  layer.input_quantization = by_block_if_possible(layer.block);
  if (layer.input_quantization == InputQuantization::Never) return std::nullopt;
  return graph.rebuild(node, layer, node.inputs);
}

}  // namespace

Replacement keep_weights_compressed(Rewriter& graph, const Node& node) {
  if (node.layer.is<FullyConnected>()) return compress_product(graph, node);
  if (node.layer.is<Gather>()) return compress_table(graph, node);
  return node.layer.is<CompressedFullyConnected>() ? quantize_input(graph, node) : std::nullopt;
}

}  // namespace lamina
