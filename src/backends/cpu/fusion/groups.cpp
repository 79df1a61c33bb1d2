#include "cpu/fusion/groups.h"

#include "layers/permutation.h"

#include <algorithm>
#include <unordered_map>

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

bool moves_whole_rows(const Node& node) {
  const auto* layer = node.layer.get_if<Transpose>();
  if (layer == nullptr) return false;
  const Permutation permutation = permutation_of(node.layer);
  return !permutation.empty() && permutation.back() + 1 == std::ssize(permutation);
}

AxisOrder order_of(const Permutation& permutation) {
  AxisOrder order;
  std::ranges::transform(permutation, order.axes.begin(),
                         [](int64_t axis) { return static_cast<uint8_t>(axis); });
  return order;
}

bool widens_halves(const Graph& graph, const Node& node) {
  return (node.layer.is<Cast>() || node.layer.is<ConvertFp16ToFp32>()) &&
         graph.info(node.inputs[0]).type == DataType::Float16 &&
         graph.info(node.outputs[0]).type == DataType::Float32;
}

/// Lets attention take in the lone layers beside it.
class AttentionGrouper {
 public:
  AttentionGrouper(const Region& region, std::vector<Group>& groups) : region_(region) {
    for (Group& group : groups) {
      if (group.layers.size() != 1) continue;
      const Node& node = *group.layers[0];
      if (moves_whole_rows(node) || widens_halves(region.graph, node))
        reading_[node.inputs[0]] = writing_[node.outputs[0]] = &group;
    }
  }

  void fuse(Group& group) {
    const Node& node = *group.layers[0];
    AttentionGroup fused{&node, node.inputs};
    fused.storage.has_halves = can_read_halves(node.inputs[1]) && can_read_halves(node.inputs[2]);
    for (size_t slot = 0; slot < kOutputOrder; ++slot) {
      TensorId& input = fused.inputs[slot];
      const auto take = [&](Group* lone) {
        const Node* const source = std::exchange(lone->layers, {})[0];
        group.layers.insert(group.layers.begin(), source);
        input = source->inputs[0];
        return source;
      };
      const auto take_widening = [&] {
        Group* const widening = neighbour(writing_, input, false);
        if (widening != nullptr && slot > 0 && fused.storage.has_halves) take(widening);
      };
      take_widening();
      if (Group* const transpose = neighbour(writing_, input, true))
        fused.storage.orders[slot] = order_of(inverse(permutation_of(take(transpose)->layer)));
      take_widening();
    }
    if (Group* const transpose = neighbour(reading_, node.outputs[0], true)) {
      group.layers.push_back(std::exchange(transpose->layers, {})[0]);
      fused.storage.orders[kOutputOrder] = order_of(permutation_of(group.layers.back()->layer));
    }
    group.fusion = std::move(fused);
  }

 private:
  using ByTensor = std::unordered_map<TensorId, Group*>;

  /// The transpose, or else the widening, that alone shares `tensor` with attention; or null.
  Group* neighbour(const ByTensor& groups, TensorId tensor, bool transposes) const {
    const auto found = groups.find(tensor);
    if (found == groups.end() || found->second->layers.empty() || region_.readers(tensor) != 1)
      return nullptr;
    return moves_whole_rows(*found->second->layers[0]) == transposes ? found->second : nullptr;
  }

  bool can_read_halves(TensorId input) const {
    if (const Group* transpose = neighbour(writing_, input, true))
      input = transpose->layers[0]->inputs[0];
    return neighbour(writing_, input, false) != nullptr;
  }

  const Region& region_;
  /// By a layer's input, and by its output.
  ByTensor reading_;
  ByTensor writing_;
};

void group_attention(const Region& region, std::vector<Group>& groups) {
  AttentionGrouper grouper(region, groups);
  for (Group& group : groups) {
    if (!group.layers.empty() && group.layers[0]->layer.is<Attention>() &&
        region.graph.info(group.layers[0]->outputs[0]).elements() > 0)
      grouper.fuse(group);
  }
  std::erase_if(groups, [](const Group& group) { return group.layers.empty(); });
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
    return {make_attention(operation, fused->storage, region.threads, set), fused->inputs, outputs,
            group.layers, kernels.find(operation)->name};
  }
  if (const auto* fused = std::get_if<ElementwiseGroup>(&group.fusion)) {
    return {fused->workload(region.graph.info(outputs[0])), fused->inputs, outputs, group.layers,
            kernels.find(region.graph.operation(*group.layers[0]))->name};
  }
  return backend.build(region, *group.layers[0]);
}

}  // namespace lamina::cpu
