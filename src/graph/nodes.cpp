#include "graph/nodes.h"

#include <algorithm>

#include "core/budget.h"
#include "core/checked.h"
#include "core/errors.h"
#include "graph/open_layers.h"
#include "graph/sequence.h"
#include "lamina/layer_type.h"
#include "lamina/layers/structural.h"

namespace lamina {

std::string_view operator_name(const Layer& layer) {
  if (const auto* deferred = layer.get_if<Deferred>()) return deferred->name;
  if (const auto* stand_in = layer.get_if<StandIn>()) return stand_in->name;
  if (const auto* slice = layer.get_if<OpenSlice>()) return slice->name;
  if (const auto* sequence = layer.get_if<SequenceOperation>()) return sequence->name;
  if (layer.is<OpenReshape>()) return Reshape::layer_type().name;
  if (layer.is<OpenList>()) return ShapeOf::layer_type().name;
  return layer.type_name();
}

std::string describe(const Node& node) {
  return describe_layer(node.name, operator_name(node.layer));
}

const std::string& counted(const std::string& name) {
  constexpr size_t kBytesPerLayer = 1024;
  if (name.size() >= kBytesPerLayer)
    Allowance::spend(Allowance::Kind::Layers, name.size() / kBytesPerLayer);
  return name;
}

bool are_ranked(const Graph& graph, std::span<const TensorId> tensors) {
  return std::ranges::all_of(tensors, [&](TensorId tensor) {
    return tensor == kAbsent || graph.info(tensor).shape.is_ranked();
  });
}

bool are_static(const Graph& graph, std::span<const TensorId> tensors) {
  return std::ranges::all_of(tensors, [&](TensorId tensor) {
    return tensor == kAbsent || graph.info(tensor).shape.is_static();
  });
}

std::vector<Quantization> stated_quantization(const Graph& graph, const Node& node) {
  std::vector<Quantization> stated;
  if (node.layer.type().is_control_flow) return stated;
  for (size_t slot = 0; slot < node.outputs.size(); ++slot) {
    if (const Quantization& quantization = graph.info(node.outputs[slot]).quantization) {
      stated.resize(slot + 1);
      stated[slot] = quantization;
    }
  }
  return stated;
}

bool is_opaque(const Layer& layer) {
  if (const auto* custom = layer.get_if<StandIn>()) return !custom->inference;
  return layer.is<PreCompiled>() || layer.is<Fused>();
}

std::vector<const Graph*> subgraphs(const Layer& layer) {
  if (const auto* choice = layer.get_if<If>()) {
    return {choice->then_branch.get(), choice->else_branch.get()};
  }
  if (const auto* loop = layer.get_if<While>()) return {loop->condition.get(), loop->body.get()};
  return {};
}

std::vector<int64_t> deciding_slots(const Layer& layer) {
  if (!layer.type().is_control_flow) return {};
  if (const auto* deferred = layer.get_if<Deferred>()) return deferred->value_inputs;
  if (layer.is<OpenSlice>()) return {1, 2};
  if (layer.is<If>()) return {0};
  if (layer.is<Switch>()) return {1};
  return {};
}

std::vector<TensorId> awaited_values(const Graph& graph, const Node& node) {
  std::vector<TensorId> awaited;
  for (const int64_t slot : deciding_slots(node.layer)) {
    const TensorId tensor =
        static_cast<size_t>(slot) < node.inputs.size() ? node.inputs[slot] : kAbsent;
    if (tensor != kAbsent && !graph.constant(tensor)) awaited.push_back(tensor);
  }
  return awaited;
}

bool is_expandable(const Layer& layer) {
  return layer.type().is_control_flow && (layer.is<Deferred>() || is_open(layer));
}

bool can_expand(const Graph& graph, const Node& node) {
  return is_expandable(node.layer) && are_static(graph, node.inputs) &&
         awaited_values(graph, node).empty();
}

bool is_reshape(const Layer& layer) { return layer.is<Reshape>() || layer.is<OpenReshape>(); }

std::vector<TensorId> expand(const Layer& layer, Graph& graph, std::span<const TensorId> inputs) {
  if (is_open(layer)) return {close(layer, graph, inputs)};
  const auto& deferred = layer.as<Deferred>();
  std::vector<TensorId> outputs = deferred.expand(graph, inputs);
  if (outputs.size() != deferred.outputs.size()) {
    invalid("it gives {} outputs, but declares {}", outputs.size(), deferred.outputs.size());
  }
  return outputs;
}

}  // namespace lamina
