#include "rewrite/passes/discarded_work.h"

#include <algorithm>
#include <ranges>

#include "lamina/layers/compressed.h"
#include "lamina/layers/movement.h"

namespace lamina {
namespace {

/// Where the part begins, its inputs are copied, so a thin margin is cheaper to compute.
constexpr double kMostKept = 0.6;
/// Bounds the recursion.
constexpr size_t kFarthestMove = 64;

/// What the readers of a tensor that have been seen want of it.
struct Demand {
  Selection selection;
  uint32_t readers = 0;
  size_t distance = 0;
};

bool is_whole(const Selection& selection) {
  return std::ranges::all_of(selection, &IndexRange::is_whole);
}

StridedSlice slice_of(const Selection& selection) {
  StridedSlice layer;
  for (const IndexRange& range : selection) {
    const bool is_open = range.count == IndexRange::kToEnd || range.begin < 0;
    if (is_open) layer.end_mask |= 1 << layer.end.size();
    layer.begin.push_back(range.begin);
    layer.end.push_back(is_open ? 0 : range.begin + (range.count - 1) * range.step + 1);
    layer.strides.push_back(range.step);
  }
  return layer;
}

}  // namespace

DiscardedWork::DiscardedWork(Graph& graph) {
  const std::vector<uint32_t> readers = count_readers(graph);
  std::unordered_map<TensorId, Demand> demands;
  const auto want = [&](TensorId tensor, const Selection& selection, size_t distance) {
    if (tensor == kAbsent || distance > kFarthestMove ||
        kept_share(selection, graph.info(tensor).shape) > kMostKept)
      return;
    Demand& demand = demands.try_emplace(tensor, selection).first->second;
    demand.readers += demand.selection == selection ? 1 : 0;
    demand.distance = std::max(demand.distance, distance);
  };
  std::vector<TensorId> order;
  for (const Node& node : graph.nodes() | std::views::reverse) {
    const auto found = node.outputs.empty() ? demands.end() : demands.find(node.outputs[0]);
    std::optional<PartialLayer> partial;
    if (found != demands.end() && found->second.readers == readers[index_of(node.outputs[0])])
      partial = partial_layer(graph, node, found->second.selection);
    if (partial) {
      const Demand demand = found->second;
      for (size_t slot = 0; slot < partial->inputs.size(); ++slot)
        want(node.inputs[slot], partial->inputs[slot], demand.distance + 1);
      partials_.try_emplace(node.outputs[0], demand.selection, &node, *std::move(partial));
      order.push_back(node.outputs[0]);
    } else if (const std::optional<Discarder> discarder = discarder_of(graph, node)) {
      want(node.inputs[0], discarder->selection, 0);
    }
  }
  for (const TensorId tensor : order | std::views::reverse) {
    Partial& partial = partials_.at(tensor);
    const Layer& layer = partial.node->layer;
    partial.saves_products =
        layer.type().channel_axes != nullptr || layer.is<CompressedFullyConnected>() ||
        std::ranges::any_of(partial.node->inputs, [&](TensorId input) {
          return partials_.contains(input) && partials_.at(input).saves_products;
        });
    is_found_ |= partial.saves_products;
  }
  // Elementwise layers alone gain too little, and may be parted from a product that they ride on.
  std::erase_if(partials_, [](const auto& entry) { return !entry.second.saves_products; });
}

Replacement DiscardedWork::rewrite(Rewriter& graph, const Node& node) {
  if (node.inputs.empty() || !partials_.contains(node.inputs[0])) return std::nullopt;
  const std::optional<Discarder> discarder = discarder_of(graph.graph(), node);
  if (!discarder || partials_.contains(node.outputs[0]) ||
      discarder->selection != partials_.at(node.inputs[0]).selection)
    return std::nullopt;
  std::vector<TensorId> inputs = node.inputs;
  inputs[0] = select(graph, node.inputs[0], discarder->selection);
  if (discarder->rest) return graph.rebuild(node, *discarder->rest, std::move(inputs));
  Value result = graph[inputs[0]];
  for (const int64_t axis : discarder->dropped_axes | std::views::reverse)
    result = squeeze(result, axis);
  return replaced_by(result);
}

TensorId DiscardedWork::select(Rewriter& graph, TensorId tensor, const Selection& selection) {
  if (is_whole(selection)) return tensor;
  const auto found = partials_.find(tensor);
  if (found == partials_.end()) return add_layer(slice_of(selection), {graph[tensor]}).id();
  Partial& partial = found->second;
  if (partial.built != kAbsent) return partial.built;
  // The sweep may have replaced some of the node's inputs.
  const Node* const now = graph.producer(tensor);
  if (now == nullptr) return add_layer(slice_of(selection), {graph[tensor]}).id();
  std::vector<TensorId> inputs = now->inputs;
  for (size_t slot = 0; slot < partial.layer.inputs.size(); ++slot)
    inputs[slot] = select(graph, inputs[slot], partial.layer.inputs[slot]);
  return partial.built = graph.rebuild(*now, partial.layer.layer, std::move(inputs))[0];
}

}  // namespace lamina
