#include "graph/epsilon.h"

#include <algorithm>
#include <cmath>

#include "lamina/layer_type.h"
#include "lamina/layers/elementwise.h"

namespace lamina {
namespace {

bool is_denormal(float value) { return std::fpclassify(value) == FP_SUBNORMAL; }

}  // namespace

bool is_epsilon(const ConstantData& constant) {
  if (!constant || constant.info().type != DataType::Float32) return false;
  const Tensor tensor = constant.value();
  return std::ranges::all_of(tensor.values<float>(), is_denormal);
}

bool has_epsilon(const Graph& graph, const Node& node) {
  if (const auto* activation = node.layer.get_if<Activation>()) {
    return is_denormal(activation->a) || is_denormal(activation->b);
  }
  const size_t after_weights = node.layer.type().channel_axes != nullptr ? 2 : 0;
  return std::any_of(node.inputs.begin() + after_weights, node.inputs.end(), [&](TensorId input) {
    return input != kAbsent && is_epsilon(graph.constant(input));
  });
}

}  // namespace lamina
