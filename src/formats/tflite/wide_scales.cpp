#include "tflite/wide_scales.h"

#include <algorithm>

#include "lamina/layers/conversion.h"

namespace lamina::tflite {
namespace {

bool has_wide_scale(const TensorInfo& info) {
  return info.is_quantized() && size_of(info.type) >= sizeof(int32_t);
}

bool reads_wide_scales(const Operator& op) {
  constexpr std::string_view kWords[] = {"CONV", "FULLY_CONNECTED", "LSTM", "RNN",
                                         "SVDF", "QUANTIZE"};
  // A subgraph's tensors keep theirs, so its arguments must too.
  return !op.subgraphs.empty() || std::ranges::any_of(kWords, [&](std::string_view word) {
    return op.type.find(word) != std::string::npos;
  });
}

/// A constant stays one, since the translator may need its values.
TensorId without_scale(Graph& graph, TensorId tensor) {
  const TensorInfo plain{graph.info(tensor).shape, graph.info(tensor).type};
  if (const ConstantData value = graph.constant(tensor))
    return graph.add_constant(value.viewed_as(plain), graph.name(tensor));
  return graph.add(Bitcast{plain.type}, {tensor});
}

}  // namespace

bool has_idle_scales(const Operator& op, const Graph& graph, std::span<const TensorId> inputs) {
  const auto is_scaled = [&](TensorId input) {
    return input != kAbsent && has_wide_scale(graph.info(input));
  };
  return (std::ranges::any_of(inputs, is_scaled) ||
          std::ranges::any_of(op.outputs, has_wide_scale)) &&
         !reads_wide_scales(op);
}

Tensors without_idle_scales(
    const Operator& op, Graph& graph, std::span<const TensorId> inputs,
    const std::function<Tensors(const Operator&, const Tensors&)>& convert) {
  Operator plain = op;
  for (TensorInfo& output : plain.outputs) {
    if (has_wide_scale(output)) output.quantization = {};
  }
  Tensors bare(inputs.begin(), inputs.end());
  for (TensorId& input : bare) {
    if (input != kAbsent && has_wide_scale(graph.info(input))) input = without_scale(graph, input);
  }
  Tensors results = convert(plain, bare);
  for (size_t slot = 0; slot < op.outputs.size(); ++slot) {
    const TensorInfo& declared = op.outputs[slot];
    if (has_wide_scale(declared))
      results[slot] = graph.add(Bitcast{declared.type, declared.quantization}, {results[slot]});
  }
  return results;
}

}  // namespace lamina::tflite
