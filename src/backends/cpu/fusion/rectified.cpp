#include "cpu/fusion/rectified.h"

#include <algorithm>

#include "lamina/layer_type.h"
#include "lamina/layers/pooling.h"
#include "numerics/clamp.h"

namespace lamina::cpu {

bool reads_rectified(const Graph& graph, const Node& node) {
  // Keeps planning linear in the number of layers.
  constexpr ptrdiff_t kFarthest = 64;
  const Node* const first = &node - std::min(&node - graph.nodes().data(), kFarthest);
  TensorId tensor = node.inputs[0];
  for (const Node* source = &node; source-- != first;) {
    if (std::ranges::count(source->outputs, tensor) == 0) continue;
    if (const std::optional<Bounds> bounds = clamp_of(graph.operation(*source)))
      return bounds->low == 0;
    if (!source->layer.type().only_moves && !source->layer.is<Pooling2d>()) return false;
    tensor = source->inputs[0];
  }
  return false;
}

}  // namespace lamina::cpu
