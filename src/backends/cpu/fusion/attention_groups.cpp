#include "cpu/fusion/attention_groups.h"

#include <algorithm>
#include <limits>
#include <unordered_map>

#include "lamina/layers.h"
#include "layers/extents.h"
#include "layers/permutation.h"

namespace lamina::cpu {
namespace {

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

bool is_constant_scalar(const Graph& graph, TensorId tensor, double value) {
  return graph.constant(tensor) && graph.info(tensor).shape.rank() == 0 &&
         graph.constant(tensor).value().to_reals()[0] == value;
}

class AttentionGrouper {
 public:
  AttentionGrouper(const Region& region, std::vector<Group>& groups)
      : region_(region), graph_(region.graph) {
    for (Group& group : groups) {
      if (group.layers.size() != 1 || group.layers[0]->outputs.size() != 1) continue;
      const Node& node = *group.layers[0];
      writing_[node.outputs[0]] = &group;
      for (const TensorId input : node.inputs) reading_[input] = &group;
    }
  }

  void fuse(Group& group) {
    const Node& node = *group.layers[0];
    std::vector<const Node*> layers{take(node)};
    AttentionGroup fused{&node, node.inputs};
    fused.around.has_halves = can_read_halves(node.inputs[1]) && can_read_halves(node.inputs[2]);
    for (size_t slot = 0; slot < kOutputOrder; ++slot) take_ahead(fused, slot, layers);
    Group* const home = take_guard(fused, layers);
    if (const Node* next = lone(reading_, layers.back()->outputs[0]);
        next != nullptr && moves_whole_rows(*next)) {
      fused.around.orders[kOutputOrder] = order_of(permutation_of(next->layer));
      layers.push_back(take(*next));
    }
    // A guard's condition may be computed after the attention, so the group runs in its place.
    (home != nullptr ? *home : group) = Group{std::move(layers), std::move(fused)};
  }

 private:
  using ByTensor = std::unordered_map<TensorId, Group*>;

  /// The layer at that end of a tensor with one reader, if it is still in a group of its own.
  const Node* lone(const ByTensor& groups, TensorId tensor) const {
    const auto found = groups.find(tensor);
    if (found == groups.end() || region_.readers(tensor) != 1) return nullptr;
    const Group& group = *found->second;
    return group.layers.size() == 1 && !std::holds_alternative<AttentionGroup>(group.fusion)
               ? group.layers[0]
               : nullptr;
  }

  const Node* take(const Node& node) {
    writing_.at(node.outputs[0])->layers.clear();
    return &node;
  }

  bool can_read_halves(TensorId input) const {
    const Node* source = lone(writing_, input);
    if (source != nullptr && moves_whole_rows(*source)) source = lone(writing_, source->inputs[0]);
    return source != nullptr && widens_halves(graph_, *source);
  }

  /// A transpose, and for a float16 key or value the widening before or after it.
  void take_ahead(AttentionGroup& fused, size_t slot, std::vector<const Node*>& layers) {
    bool is_transposed = false;
    while (const Node* source = lone(writing_, fused.inputs[slot])) {
      if (moves_whole_rows(*source) && !std::exchange(is_transposed, true)) {
        fused.around.orders[slot] = order_of(inverse(permutation_of(source->layer)));
      } else if (slot == 0 || !fused.around.has_halves || !widens_halves(graph_, *source)) {
        return;
      }
      layers.insert(layers.begin(), take(*source));
      fused.inputs[slot] = source->inputs[0];
    }
  }

  /// The `Select` that gives zeros for some queries. Returns the group that it was in, or null.
  Group* take_guard(AttentionGroup& fused, std::vector<const Node*>& layers) {
    const TensorId output = fused.attention->outputs[0];
    const Node* const guard = lone(reading_, output);
    if (guard == nullptr || !guard->layer.is<Select>() || guard->inputs[1] != output ||
        !is_constant_scalar(graph_, guard->inputs[2], 0) ||
        std::signbit(graph_.constant(guard->inputs[2]).value().to_reals()[0]))
      return nullptr;
    const TensorId sight = guard->inputs[0];
    if (!has_one_for_each_row(graph_.info(sight).shape, graph_.info(output).shape)) return nullptr;
    fused.inputs.resize(kSightSlot + 1, kAbsent);
    if (const Node* const test = lone(writing_, sight);
        const Node* const top = top_of_mask(test, fused.inputs[3])) {
      fused.around.blind = BlindQueries::Masked;
      layers.insert(layers.end(), {take(*top), take(*test)});
    } else {
      fused.around.blind = BlindQueries::Given;
      fused.around.sight = graph_.info(sight).shape;
      fused.inputs[kSightSlot] = sight;
    }
    layers.push_back(take(*guard));
    return writing_.at(guard->outputs[0]);
  }

  /// If `test` asks whether the greatest of each row of the mask is above minus infinity: the layer
  /// that finds those.
  const Node* top_of_mask(const Node* test, TensorId mask) const {
    const auto* comparison = test != nullptr ? test->layer.get_if<Comparison>() : nullptr;
    if (comparison == nullptr || comparison->operation != ComparisonOperation::NotEqual ||
        !is_constant_scalar(graph_, test->inputs[1], -std::numeric_limits<double>::infinity()))
      return nullptr;
    const Node* const top = lone(writing_, test->inputs[0]);
    const auto* layer = top != nullptr ? top->layer.get_if<Reduce>() : nullptr;
    if (layer == nullptr || top->inputs[0] != mask || layer->operation != ReduceOperation::Max ||
        !layer->keep_dims || layer->axes.size() != 1)
      return nullptr;
    const size_t rank = graph_.info(mask).shape.rank();
    return resolve_axis(layer->axes[0], rank) + 1 == rank ? top : nullptr;
  }

  const Region& region_;
  const Graph& graph_;
  /// By one of a layer's inputs, and by its output.
  ByTensor reading_;
  ByTensor writing_;
};

}  // namespace

void group_attention(const Region& region, std::vector<Group>& groups) {
  const auto is_lone_attention = [&](const Group& group) {
    return group.layers.size() == 1 && group.layers[0]->layer.is<Attention>() &&
           region.graph.info(group.layers[0]->outputs[0]).elements() > 0;
  };
  if (std::ranges::none_of(groups, is_lone_attention)) return;
  AttentionGrouper grouper(region, groups);
  for (Group& group : groups) {
    if (is_lone_attention(group)) grouper.fuse(group);
  }
  std::erase_if(groups, [](const Group& group) { return group.layers.empty(); });
}

}  // namespace lamina::cpu
