#include "cpu/fusion/groups.h"

#include <algorithm>

#include "cpu/fusion/attention_groups.h"
#include "lamina/layer_type.h"
#include "lamina/layers.h"

namespace lamina::cpu {
namespace {

/// An elementwise group is examined afresh for each layer that joins it.
constexpr size_t kMostElementwiseLayers = 8;

std::vector<Group> group_chains(const Region& region, FusedLayers layers) {
  std::vector<Group> groups;
  for (const FusedLayers chain : divide_into_chains(region, layers)) {
    Group& group = groups.emplace_back();
    for (const FusedLayer& layer : chain)
      group.layers.insert(group.layers.end(), layer.nodes.begin(), layer.nodes.end());
    if (group.layers.size() > 1 || chain[0].is_filter) group.fusion = chain;
  }
  return groups;
}

/// Lets `group` carry out `next` too, if one pass can.
bool join_elementwise(const Region& region, Group& group, const Group& next, InstructionSet set) {
  if (group.layers.size() + next.layers.size() > kMostElementwiseLayers) return false;
  std::vector<const Node*> layers = group.layers;
  layers.insert(layers.end(), next.layers.begin(), next.layers.end());
  std::optional<ElementwiseGroup> fused = ElementwiseGroup::of(region, layers, set);
  if (fused) group = {std::move(layers), std::move(*fused)};
  return fused.has_value();
}

}  // namespace

std::vector<Group> find_groups(const Region& region, FusedLayers layers, InstructionSet set) {
  std::vector<Group> groups = group_chains(region, layers);
  group_attention(region, groups);
  std::vector<Group> joined;
  for (Group& group : groups) {
    if (joined.empty() || !join_elementwise(region, joined.back(), group, set))
      joined.push_back(std::move(group));
  }
  return joined;
}

std::optional<Group> evident_group(const Region& region, InstructionSet set) {
  const Node& first = region.nodes[0];
  const bool is_product = first.layer.type().channel_axes != nullptr ||
                          first.layer.is<CompressedFullyConnected>() ||
                          first.layer.is<CompressedConvolution2d>();
  if (!region.was_one_step || is_product) return std::nullopt;
  if (region.nodes.size() == 1) return Group{{&first}};
  if (!first.layer.is<ElementwiseBinary>() || region.graph.info(first.outputs[0]).is_quantized())
    return std::nullopt;
  std::vector<const Node*> layers;
  layers.reserve(region.nodes.size());
  for (const Node& node : region.nodes) layers.push_back(&node);
  std::optional<ElementwiseGroup> fused = ElementwiseGroup::of(region, layers, set);
  return fused ? std::optional(Group{std::move(layers), std::move(*fused)}) : std::nullopt;
}

Step build_group(const Backend& backend, const KernelTable& kernels, const Region& region,
                 const Group& group, InstructionSet set) {
  if (const auto* chain = std::get_if<FusedLayers>(&group.fusion))
    return build_chain(region, *chain, set);
  const std::vector<TensorId>& outputs = group.layers.back()->outputs;
  if (const auto* fused = std::get_if<AttentionGroup>(&group.fusion)) {
    const Operation operation = region.graph.operation(*fused->attention);
    return {make_attention(operation, fused->around, region.threads, set), fused->inputs, outputs,
            group.layers, kernels.find(operation)->name};
  }
  if (const auto* fused = std::get_if<ElementwiseGroup>(&group.fusion)) {
    return {fused->workload(region.graph.info(outputs[0])), fused->inputs, outputs, group.layers,
            kernels.find(region.graph.operation(*group.layers[0]))->name};
  }
  return backend.build(region, *group.layers[0]);
}

}  // namespace lamina::cpu
