#include "graph/epsilon.h"

#include <algorithm>
#include <cmath>

#include "lamina/layer_type.h"
#include "lamina/layers/compressed.h"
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
  std::span<const TensorId> operands = node.inputs;
  // A product's weights and scales may lie in a file, and only its bias is looked at.
  if (node.layer.type().channel_axes != nullptr || node.layer.is<CompressedFullyConnected>() ||
      node.layer.is<CompressedConvolution2d>())
    operands = operands.size() > 2 ? operands.subspan(2, 1) : operands.first(0);
  return std::ranges::any_of(operands, [&](TensorId input) {
    return input != kAbsent && is_epsilon(graph.constant(input));
  });
}

}  // namespace lamina
