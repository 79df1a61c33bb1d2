#include "rewrite/passes/other_types.h"

#include <algorithm>

#include "lamina/layers/conversion.h"
#include "lamina/layers/indexing.h"
#include "lamina/layers/structural.h"

namespace lamina {
namespace {

bool has_tensor(const Graph& graph, const Node& node, const auto& is_wanted) {
  const auto matches = [&](TensorId tensor) {
    return tensor != kAbsent && is_wanted(graph.info(tensor));
  };
  return std::ranges::any_of(node.inputs, matches) || std::ranges::any_of(node.outputs, matches);
}

/// The input of a `Constant` would no longer be one.
bool can_take_converted_inputs(const Layer& layer) {
  return layer.type().is_pure && !layer.is<Constant>();
}

/// For bytes of the other signedness.
Quantize with_other_sign(const TensorInfo& info) {
  const bool is_signed = info.type == DataType::Int8;
  const Quantization& own = info.quantization;
  std::vector<int32_t> zero_points(own.zero_points().begin(), own.zero_points().end());
  for (int32_t& zero_point : zero_points) zero_point += is_signed ? 128 : -128;
  return {is_signed ? DataType::UInt8 : DataType::Int8,
          {{own.scales().begin(), own.scales().end()}, std::move(zero_points), own.axis()}};
}

Replacement without_type(Rewriter& graph, const Node& node, DataType unwanted) {
  const auto is_unwanted = [&](const TensorInfo& info) { return info.type == unwanted; };
  const auto is_plain = [&](const TensorInfo& info) {
    return is_unwanted(info) && !info.is_quantized();
  };
  // A cast goes by the stored values, and `Unique` pads with a stored 0.
  const bool ignores_scales =
      node.layer.is<Unique>() || (node.layer.type().converts_type && !node.layer.is<Quantize>() &&
                                  !node.layer.is<Dequantize>());
  if (!can_take_converted_inputs(node.layer) || ignores_scales ||
      !has_tensor(graph.graph(), node, is_unwanted) || has_tensor(graph.graph(), node, is_plain))
    return std::nullopt;

  std::vector<TensorId> inputs = node.inputs;
  for (TensorId& input : inputs) {
    if (input != kAbsent && is_unwanted(graph.info(input)))
      input = add_layer(with_other_sign(graph.info(input)), {graph[input]}).id();
  }
  Layer layer = node.layer;
  LayerOptions options{node.name};
  for (const TensorId output : node.outputs) {
    const TensorInfo info = graph.info(output);
    options.quantization.push_back(is_unwanted(info) ? with_other_sign(info).quantization
                                                     : info.quantization);
    if (is_unwanted(info) && layer.is<Quantize>()) layer = with_other_sign(info);
  }
  std::vector<TensorId> outputs = graph.graph().add_multi(layer, inputs, options);
  for (size_t slot = 0; slot < outputs.size(); ++slot) {
    const TensorInfo info = graph.info(node.outputs[slot]);
    if (is_unwanted(info))
      outputs[slot] =
          add_layer(Quantize{info.type, info.quantization}, {graph[outputs[slot]]}).id();
  }
  return outputs;
}

}  // namespace

Replacement widen(Rewriter& graph, const Node& node) {
  const auto is_half = [](const TensorInfo& info) { return info.type == DataType::Float16; };
  if (!can_take_converted_inputs(node.layer) || node.layer.type().converts_type ||
      !has_tensor(graph.graph(), node, is_half))
    return std::nullopt;
  std::vector<TensorId> inputs = node.inputs;
  for (TensorId& input : inputs) {
    if (input != kAbsent && is_half(graph.info(input)))
      input = add_layer(ConvertFp16ToFp32{}, {graph[input]}).id();
  }
  std::vector<TensorId> outputs = graph.rebuild(node, node.layer, std::move(inputs));
  for (size_t slot = 0; slot < outputs.size(); ++slot) {
    if (is_half(graph.info(node.outputs[slot])))
      outputs[slot] = add_layer(ConvertFp32ToFp16{}, {graph[outputs[slot]]}).id();
  }
  return outputs;
}

bool is_half_conversion(const Graph& /*graph*/, const Node& node) {
  return node.layer.is<ConvertFp16ToFp32>() || node.layer.is<ConvertFp32ToFp16>();
}

Replacement as_signed(Rewriter& graph, const Node& node) {
  return without_type(graph, node, DataType::UInt8);
}

Replacement as_unsigned(Rewriter& graph, const Node& node) {
  return without_type(graph, node, DataType::Int8);
}

bool is_sign_change(const Graph& graph, const Node& node) {
  const auto* layer = node.layer.get_if<Quantize>();
  if (layer == nullptr) return false;
  const TensorInfo& input = graph.info(node.inputs[0]);
  if (!is_8_bit(input.type)) return false;
  const Quantize moved = with_other_sign(input);
  return layer->type == moved.type && layer->quantization == moved.quantization;
}

}  // namespace lamina
