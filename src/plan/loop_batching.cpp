#include "plan/loop_batching.h"

#include <algorithm>

#include "graph/nodes.h"
#include "graph/value.h"
#include "lamina/layer_type.h"
#include "lamina/layers/compressed.h"
#include "lamina/layers/indexing.h"
#include "lamina/layers/matrix.h"
#include "lamina/layers/movement.h"

namespace lamina {
namespace {

/// A turn with larger tensors keeps the kernels busy already, and stacks would leave the cache.
constexpr int64_t kMostTurnElements = 8192;
/// Every backend takes one axis more than this.
constexpr size_t kMostTurnRank = 3;

bool is_small_in_each_turn(const TensorInfo& info) {
  if (!info.shape.is_ranked() || info.shape.rank() > kMostTurnRank ||
      info.quantization.is_per_axis())
    return false;
  double elements = 1;
  for (const int64_t extent : info.shape)
    elements *= extent == kUnknown ? 1 : static_cast<double>(extent);
  return elements > 0 && elements <= kMostTurnElements;
}

int32_t behind_turns(int32_t axis) { return axis < 0 ? axis : axis + 1; }

/// For a layer of which only the first input changes, and has the shape `turn`.
std::optional<Layer> with_axis_of_turns(const Graph& graph, const Node& node, const Shape& turn) {
  const Layer& layer = node.layer;
  if (layer.is<FullyConnected>()) return layer;
  if (const auto* dense = layer.get_if<CompressedFullyConnected>()) {
    // One range for all turns would round otherwise.
    if (dense->input_quantization != InputQuantization::ByTensor) return layer;
  }
  if (layer.is<BatchMatMul>() && graph.info(node.inputs[1]).shape.rank() <= turn.rank())
    return layer;
  if (const auto* split = layer.get_if<Splitter>())
    return Splitter{behind_turns(split->axis), split->sizes};
  if (const auto* slice = layer.get_if<Slice>())
    return Slice{joined({0}, slice->begin), joined({-1}, slice->size)};
  const Shape& result = graph.info(node.outputs[0]).shape;
  if (layer.is<Reshape>() && turn.is_static() && result.is_static() &&
      turn.elements() == result.elements())
    return Reshape{joined({-1}, {result.begin(), result.end()})};
  return std::nullopt;
}

std::optional<Layer> layer_for_many_turns(const Graph& graph, const Node& node,
                                          std::span<const TensorId> stacks) {
  const auto is_steady = [](TensorId stack) { return stack == kAbsent; };
  if (node.layer.type().is_elementwise) {
    const size_t rank = graph.info(node.outputs[0]).shape.rank() + 1;
    const auto lines_up = [&](TensorId stack) {
      return is_steady(stack) || graph.info(stack).shape.rank() == rank;
    };
    return std::ranges::all_of(stacks, lines_up) ? std::optional(node.layer) : std::nullopt;
  }
  if (const auto* join = node.layer.get_if<Concat>()) {
    if (std::ranges::none_of(stacks, is_steady)) return Concat{behind_turns(join->axis)};
  }
  if (const auto* lookup = node.layer.get_if<Gather>()) {
    if (is_steady(stacks[0]) && lookup->axis == 0 && lookup->batch_dims == 0) return node.layer;
  }
  if (!std::ranges::all_of(stacks.subspan(1), is_steady)) return std::nullopt;
  return with_axis_of_turns(graph, node, Shape(graph.info(stacks[0]).shape.extents().subspan(1)));
}

}  // namespace

std::optional<std::vector<TensorId>> add_for_many_turns(Graph& graph, const Node& node,
                                                        std::span<const TensorId> stacks) {
  const auto is_small = [&](TensorId output) { return is_small_in_each_turn(graph.info(output)); };
  if (!std::ranges::all_of(node.outputs, is_small)) return std::nullopt;
  std::optional<Layer> layer = layer_for_many_turns(graph, node, stacks);
  if (!layer) return std::nullopt;
  std::vector<TensorId> inputs = node.inputs;
  for (size_t slot = 0; slot < inputs.size(); ++slot) {
    if (stacks[slot] != kAbsent) inputs[slot] = stacks[slot];
  }
  return graph.add_multi(std::move(*layer), std::move(inputs),
                         {node.name, stated_quantization(graph, node)});
}

}  // namespace lamina
