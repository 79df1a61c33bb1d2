#include "cpu/fusion/elementwise.h"

#include <algorithm>
#include <optional>
#include <utility>
#include "lamina/layer_type.h"
#include "numerics/clamp.h"

namespace lamina::cpu {
namespace {

using Layers = std::span<const Node* const>;

bool is_arithmetic(const Layer& layer) {
  return layer.is<ElementwiseBinary>() || layer.is<Prelu>();
}

/// Whether each layer is the only reader of the one before it.
bool feed_each_other(const Region& region, Layers layers) {
  const auto breaks = [&](const Node* node, const Node* next) {
    if (node->outputs.size() != 1) return true;
    const auto reads = std::count(next->inputs.begin(), next->inputs.end(), node->outputs[0]);
    return reads == 0 || reads != region.readers(node->outputs[0]);
  };
  return std::adjacent_find(layers.begin(), layers.end(), breaks) == layers.end();
}

std::optional<ElementwiseGroup> compose_tables(const Graph& graph, Layers layers,
                                               InstructionSet set) {
  std::optional<ByteTable> composed;
  for (const Node* node : layers) {
    if (node->inputs.size() != 1) return std::nullopt;
    const std::optional<ByteTable> table = ByteTable::of(graph.operation(*node), set);
    if (!table) return std::nullopt;
    composed = composed ? composed->then(*table) : *table;
  }
  return {{layers[0]->inputs, composed.value()}};
}

void narrow(BinaryParameters& parameters, const Bounds& bounds, bool is_quantized) {
  ByteFormat& format = parameters.output_format;
  const Bounds own = is_quantized ? bounds.minus(static_cast<float>(format.zero_point)) : bounds;
  float& low = is_quantized ? format.low : parameters.low;
  float& high = is_quantized ? format.high : parameters.high;
  low = own(low);
  high = own(high);
}

std::optional<ElementwiseGroup> join_arithmetic(const Graph& graph, Layers layers,
                                                InstructionSet set) {
  std::vector<TensorId> inputs;
  BroadcastPass pass{{}, graph.info(layers[0]->outputs[0]), {}};
  const Node* previous = nullptr;
  const auto source_of = [&](TensorId tensor) {
    if (previous != nullptr && tensor == previous->outputs[0]) return BroadcastOp::kResult;
    const auto known = std::ranges::find(inputs, tensor);
    if (known != inputs.end()) return static_cast<size_t>(known - inputs.begin());
    inputs.push_back(tensor);
    pass.inputs.push_back(graph.info(tensor));
    return inputs.size() - 1;
  };
  for (const Node* node : layers) {
    const Operation operation = graph.operation(*node);
    const TensorInfo& result = operation.output();
    if (result.shape != pass.output.shape || result.type != pass.output.type) return std::nullopt;
    if (is_arithmetic(node->layer)) {
      pass.ops.push_back(BroadcastOp::of_arithmetic(operation, set));
      pass.ops.back().sources = {source_of(node->inputs[0]), source_of(node->inputs[1])};
    } else if (const std::optional<Bounds> bounds = clamp_of(operation)) {
      narrow(pass.ops.back().parameters, *bounds, result.is_quantized());
    } else {
      return std::nullopt;
    }
    previous = node;
  }
  if (inputs.size() > kMostOperands) return std::nullopt;
  return {{std::move(inputs), std::move(pass)}};
}

}  // namespace

std::optional<ElementwiseGroup> ElementwiseGroup::of(const Region& region, Layers layers,
                                                     InstructionSet set) {
  const auto is_elementwise = [](const Node* node) { return node->layer.type().is_elementwise; };
  if (!std::ranges::all_of(layers, is_elementwise) || !feed_each_other(region, layers))
    return std::nullopt;
  return is_arithmetic(layers[0]->layer) ? join_arithmetic(region.graph, layers, set)
                                         : compose_tables(region.graph, layers, set);
}

std::unique_ptr<Workload> ElementwiseGroup::workload(const TensorInfo& output) const {
  if (const auto* table = std::get_if<ByteTable>(&pass)) return table->workload(output.elements());
  return std::get<BroadcastPass>(pass).workload();
}

}  // namespace lamina::cpu
