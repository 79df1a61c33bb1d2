#include "cpu/fusion/elementwise.h"

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "cpu/fusion/joint_stages.h"
#include "cpu/workloads/byte_table.h"
#include "cpu/workloads/stages.h"
#include "lamina/layer_type.h"
#include "lamina/layers/conversion.h"

namespace lamina::cpu {
namespace {

using Layers = ElementwiseGroup::Layers;
using PassValues = std::vector<std::pair<TensorId, Pass::Value>>;

constexpr size_t kMostElementwiseLayers = 16;
static_assert(kMostElementwiseLayers * Pass::kMostOperands <= Pass::kMostSources);
static_assert(Pass::kMostSources + kMostElementwiseLayers * kMostStagesOfLayer <=
              Pass::kMostValues);

bool is_made_by(Layers layers, TensorId tensor) {
  return std::ranges::any_of(layers, [&](const Node* node) { return node->outputs[0] == tensor; });
}

std::vector<TensorId> outside_inputs(Layers layers) {
  std::vector<TensorId> inputs;
  for (const Node* node : layers) {
    for (const TensorId input : node->inputs) {
      if (!is_made_by(layers, input) && std::ranges::count(inputs, input) == 0) {
        inputs.push_back(input);
      }
    }
  }
  return inputs;
}

/// `values` starts with those of the outside inputs.
void add_stages(Pass& pass, const Region& region, Layers layers, PassValues values) {
  const auto value_of = [&](TensorId tensor) {
    return std::ranges::find(values, tensor, &PassValues::value_type::first)->second;
  };
  while (!layers.empty()) {
    if (std::optional<JointStage> joint = JointStage::at_start_of(region, layers, pass.set())) {
      const auto [a, b, c] = joint->operands;
      const TensorId result = layers[joint->layers - 1]->outputs[0];
      values.emplace_back(
          result, pass.stage(std::move(joint->kernel), {value_of(a), value_of(b), value_of(c)},
                             region.graph.info(result).type));
      layers = layers.subspan(joint->layers);
      continue;
    }
    LayerStages::Inputs inputs{};
    std::ranges::transform(layers[0]->inputs, inputs.begin(), value_of);
    KernelContext context(region, *layers[0]);
    values.emplace_back(layers[0]->outputs[0], LayerStages(pass, context).add(inputs));
    layers = layers.subspan(1);
  }
}

/// The input of which the result is a function from bytes to bytes, as it is for a quantised swish.
std::optional<TensorId> tabulated_input(const Graph& graph, Layers layers,
                                        std::vector<TensorId> inputs) {
  const auto is_per_axis = [&](TensorId id) { return graph.info(id).quantization.is_per_axis(); };
  const auto writes_per_axis = [&](const Node* node) { return is_per_axis(node->outputs[0]); };
  if (!is_8_bit(graph.info(layers.back()->outputs[0]).type) ||
      std::ranges::any_of(inputs, is_per_axis) || std::ranges::any_of(layers, writes_per_axis)) {
    return std::nullopt;
  }
  std::erase_if(inputs, [&](TensorId input) {
    return graph.info(input).elements() == 1 && graph.constant(input);
  });
  if (inputs.size() != 1 || !is_8_bit(graph.info(inputs[0]).type)) return std::nullopt;
  return inputs[0];
}

ByteTable tabulate(const Region& region, Layers layers, std::span<const TensorId> inputs,
                   TensorId varying, InstructionSet set) {
  const Shape all_bytes{256};
  Pass pass(all_bytes, set);
  PassValues values;
  for (const TensorId input : inputs) {
    const DataType type = region.graph.info(input).type;
    values.emplace_back(
        input, input == varying ? pass.input(all_bytes, type)
                                : pass.constant(Tensor::copy_of(
                                      {{}, type}, region.graph.constant(input).value().bytes())));
  }
  add_stages(pass, region, layers, std::move(values));
  return ByteTable::of(std::move(pass));
}

}  // namespace

bool ElementwiseGroup::may_include(const Region& region, const Node& node) {
  return node.layer.type().is_elementwise && has_stages(region.graph.operation(node));
}

size_t ElementwiseGroup::longest(const Region& region, Layers layers) {
  size_t longest = 1;
  const Shape* shape = nullptr;
  uint32_t waiting_readers = 0;
  for (size_t i = 0; i < std::min(layers.size(), kMostElementwiseLayers); ++i) {
    const Node& node = *layers[i];
    // Widening costs so little that it may be repeated wherever its result is broadcast.
    if (!node.layer.is<ConvertFp16ToFp32>()) {
      const Shape& own = region.graph.info(node.outputs[0]).shape;
      if (shape != nullptr && own != *shape) break;
      shape = &own;
    }
    for (const TensorId input : node.inputs) waiting_readers -= is_made_by(layers.first(i), input);
    if (waiting_readers == 0) longest = i + 1;
    if (region.readers(node.outputs[0]) == 0) break;
    waiting_readers += region.readers(node.outputs[0]);
  }
  return longest;
}

Step ElementwiseGroup::build(const Region& region, Layers layers, InstructionSet set) {
  const Graph& graph = region.graph;
  const std::vector<TensorId>& outputs = layers.back()->outputs;
  std::vector<TensorId> inputs = outside_inputs(layers);
  Pass pass(graph.info(outputs[0]).shape, set);
  const auto read = [&](TensorId id) {
    return pass.input(graph.info(id).shape, graph.info(id).type);
  };
  if (const std::optional<TensorId> varying = tabulated_input(graph, layers, inputs)) {
    tabulate(region, layers, inputs, *varying, set).add_to(pass, read(*varying));
    inputs = {*varying};
  } else {
    PassValues values;
    for (const TensorId input : inputs) values.emplace_back(input, read(input));
    add_stages(pass, region, layers, std::move(values));
  }
  return {
      std::move(pass).workload(), std::move(inputs), outputs, {layers.begin(), layers.end()}, {}};
}

}  // namespace lamina::cpu
