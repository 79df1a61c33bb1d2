#include <algorithm>

#include "lamina/layers/attention.h"
#include "lamina/layers/movement.h"
#include "layers/extents.h"
#include "rewrite/passes/passes.h"

namespace lamina {

Replacement append_before_transpose(Rewriter& graph, const Node& node) {
  const auto* update = node.layer.get_if<CacheUpdate>();
  const auto* join = node.layer.get_if<Concat>();
  if (update == nullptr && (join == nullptr || node.inputs.size() != 2)) return std::nullopt;
  const Node* source = graph.made_by<Transpose>(node.inputs[0]);
  if (source == nullptr || graph.info(node.inputs[0]).is_quantized() ||
      std::ranges::count(graph.graph().inputs(), source->inputs[0], &Port::tensor) == 0)
    return std::nullopt;
  const Permutation permutation = permutation_of(source->layer);
  const auto before = [&](int32_t axis) {
    return static_cast<int32_t>(permutation[resolve_axis(axis, permutation.size())]);
  };
  if (before(update != nullptr ? update->axis : join->axis) != 0) return std::nullopt;
  std::vector<TensorId> inputs = node.inputs;
  inputs[0] = source->inputs[0];
  inputs[1] = transpose(graph[inputs[1]], inverse(permutation)).id();
  const Layer layer =
      update != nullptr ? Layer(CacheUpdate{0, before(update->batch_axis)}) : Layer(Concat{0});
  return replaced_by(
      transpose(graph[graph.rebuild(node, layer, std::move(inputs))[0]], permutation));
}

}  // namespace lamina
