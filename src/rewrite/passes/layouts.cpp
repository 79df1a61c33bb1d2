#include "rewrite/passes/layouts.h"

#include <algorithm>

#include "lamina/layer_type.h"
#include "lamina/layers/compressed.h"
#include "lamina/layers/conversion.h"
#include "lamina/layers/convolution.h"
#include "lamina/layers/movement.h"
#include "lamina/layers/normalization.h"
#include "rewrite/passes/passes.h"

namespace lamina {
namespace {

constexpr size_t kImageRank = 4;

const Field* layout_field(const Layer& layer) {
  const std::vector<Field>& fields = layer.type().fields;
  const auto found = std::ranges::find(fields, "layout", &Field::name);
  return found != fields.end() ? &*found : nullptr;
}

using Mover = Value (*)(Value, const Permutation&);

/// A backend that has no transposes may still have reshapes.
Value transpose_or_reshape(Value x, const Permutation& permutation) {
  const TensorInfo info = x.info();
  const bool stays = info.shape.is_static() && !info.quantization.is_per_axis() &&
                     keeps_element_order(info.shape, permutation);
  return stays ? reshape(x, permuted(x.shape(), permutation)) : transpose(x, permutation);
}

Replacement with_layout(Rewriter& graph, const Node& node, Layout wanted, Mover move) {
  const Field* field = layout_field(node.layer);
  const FieldValue name = std::string(to_string(wanted));
  if (field == nullptr || field->get(node.layer) == name) return std::nullopt;
  // A vector of channels has no batch axis for them to follow.
  if (graph.rank(node.inputs[0]) < 2) return std::nullopt;
  Permutation permutation = to_channels_last(graph.rank(node.inputs[0]));
  if (wanted == Layout::ChannelsFirst) permutation = inverse(permutation);
  std::vector<TensorId> inputs = node.inputs;
  inputs[0] = move(graph[inputs[0]], permutation).id();
  // Only these lay their weights out as they do their data.
  if (node.layer.is<Convolution2d>() || node.layer.is<CompressedConvolution2d>() ||
      node.layer.is<TransposeConvolution2d>()) {
    inputs[1] = move(graph[inputs[1]], permutation).id();
  }
  const Value output = graph[graph.rebuild(node, field->with(node.layer, name), inputs)[0]];
  return replaced_by(move(output, inverse(permutation)));
}

/// For a layer that has no layout, and so is the same on planes but for the axes that it names.
Replacement on_planes(Rewriter& graph, const Node& node) {
  const LayerType& type = node.layer.type();
  const auto is_per_axis = [&](TensorId tensor) {
    return tensor != kAbsent && graph.info(tensor).quantization.is_per_axis();
  };
  if ((!type.is_elementwise && type.ahead_of_transpose == nullptr) || node.layer.is<Bitcast>() ||
      graph.rank(type.is_elementwise ? node.outputs[0] : node.inputs[0]) != kImageRank ||
      !are_static(graph.graph(), node.inputs) || std::ranges::any_of(node.inputs, is_per_axis) ||
      std::ranges::any_of(node.outputs, is_per_axis))
    return std::nullopt;
  const Permutation back = to_channels_last(kImageRank);
  const std::optional<Layer> layer =
      type.is_elementwise ? node.layer : type.ahead_of_transpose(node.layer, back);
  if (!layer) return std::nullopt;

  const bool all_are_data = type.is_elementwise || type.inputs[0].arity == Slot::Arity::Variadic;
  std::vector<TensorId> inputs = node.inputs;
  for (TensorId& input : std::span(inputs).first(all_are_data ? inputs.size() : 1)) {
    if (input == kAbsent || graph.rank(input) == 0) continue;
    const Integers full = joined(Integers(kImageRank - graph.rank(input), 1), graph[input].shape());
    input = transpose_or_reshape(reshape(graph[input], full), inverse(back)).id();
  }
  std::vector<TensorId> outputs = graph.rebuild(node, *layer, std::move(inputs));
  for (size_t slot = 0; slot < outputs.size(); ++slot) {
    if (graph.rank(outputs[slot]) == 0) continue;  // A tensor's scale has no axes.
    // Only a reduction that drops its axes needs the reshape.
    outputs[slot] =
        reshape(transpose_or_reshape(graph[outputs[slot]], back), graph[node.outputs[slot]].shape())
            .id();
  }
  return outputs;
}

}  // namespace

bool has_layout(const Layer& layer) { return layout_field(layer) != nullptr; }

Replacement use_channels_last(Rewriter& graph, const Node& node) {
  // It is as fast on planes, so it changes only to let a transpose pass.
  if (node.layer.is<InstanceNormalization>() && graph.made_by<Transpose>(node.inputs[0]) == nullptr)
    return std::nullopt;
  return with_layout(graph, node, Layout::ChannelsLast, transpose);
}

Replacement with_channels_last(Rewriter& graph, const Node& node) {
  return with_layout(graph, node, Layout::ChannelsLast, transpose_or_reshape);
}

Replacement with_channels_first(Rewriter& graph, const Node& node) {
  return has_layout(node.layer)
             ? with_layout(graph, node, Layout::ChannelsFirst, transpose_or_reshape)
             : on_planes(graph, node);
}

}  // namespace lamina
