#include "cpu/fusion/groups.h"

#include <algorithm>

#include "cpu/fusion/attention_groups.h"
#include "lamina/layer_type.h"
#include "lamina/layers.h"

namespace lamina::cpu {
namespace {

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

/// Divides elementwise layers in a row into as few passes as it easily can.
void group_elementwise(const Region& region, ElementwiseGroup::Layers layers,
                       std::vector<Group>& groups) {
  while (!layers.empty()) {
    const auto own = layers.first(ElementwiseGroup::longest(region, layers));
    groups.push_back({{own.begin(), own.end()}});
    if (own.size() > 1) groups.back().fusion = ElementwiseGroup{};
    layers = layers.subspan(own.size());
  }
}

bool are_elementwise(const Region& region, ElementwiseGroup::Layers layers) {
  return std::ranges::all_of(
      layers, [&](const Node* node) { return ElementwiseGroup::may_include(region, *node); });
}

}  // namespace

std::vector<Group> find_groups(const Region& region, FusedLayers layers) {
  std::vector<Group> groups = group_chains(region, layers);
  group_attention(region, groups);
  std::vector<Group> joined;
  std::vector<const Node*> elementwise;
  for (Group& group : groups) {
    if (are_elementwise(region, group.layers)) {
      elementwise.insert(elementwise.end(), group.layers.begin(), group.layers.end());
      continue;
    }
    group_elementwise(region, std::exchange(elementwise, {}), joined);
    joined.push_back(std::move(group));
  }
  group_elementwise(region, elementwise, joined);
  return joined;
}

std::optional<Group> evident_group(const Region& region) {
  const Node& first = region.nodes[0];
  const bool is_product = first.layer.type().channel_axes != nullptr ||
                          first.layer.is<CompressedFullyConnected>() ||
                          first.layer.is<CompressedConvolution2d>();
  if (!region.was_one_step || is_product) return std::nullopt;
  if (region.nodes.size() == 1) return Group{{&first}};
  std::vector<const Node*> layers;
  layers.reserve(region.nodes.size());
  for (const Node& node : region.nodes) layers.push_back(&node);
  if (!are_elementwise(region, layers) || ElementwiseGroup::longest(region, layers) < layers.size())
    return std::nullopt;
  return Group{std::move(layers), ElementwiseGroup{}};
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
  if (std::holds_alternative<ElementwiseGroup>(group.fusion)) {
    Step step = ElementwiseGroup::build(region, group.layers, set);
    // Conversions are often at its start, but are seldom its point.
    const auto computes = [](const Node* node) { return !node->layer.type().converts_type; };
    const auto named = std::find_if(group.layers.begin(), group.layers.end() - 1, computes);
    step.kernel = kernels.find(region.graph.operation(**named))->name;
    return step;
  }
  return backend.build(region, *group.layers[0]);
}

}  // namespace lamina::cpu
