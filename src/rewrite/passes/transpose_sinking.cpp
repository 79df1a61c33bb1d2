#include <algorithm>
#include <numeric>

#include "lamina/layers/conversion.h"
#include "lamina/layers/movement.h"
#include "lamina/layers/normalization.h"
#include "lamina/layers/reduction.h"
#include "layers/extents.h"
#include "rewrite/passes/passes.h"

namespace lamina {
namespace {

/// The transpose that computes `tensor`, if moving it is likely to pay: either it then goes, or it
/// leads back to channels first, and its other readers will want it gone too.
const Node* movable_transpose(const Rewriter& graph, TensorId tensor) {
  const Node* node = graph.made_by<Transpose>(tensor);
  if (node == nullptr || graph.info(tensor).quantization.is_per_axis()) return nullptr;
  const Permutation permutation = permutation_of(node->layer);
  const bool wanted =
      graph.readers(tensor) == 1 ||
      (permutation.size() > 2 && inverse(permutation) == to_channels_last(permutation.size()));
  return wanted ? node : nullptr;
}

Dims with_rank(Dims dims, size_t rank) {
  dims.insert(dims.begin(), rank - dims.size(), 1);
  return dims;
}

/// Whether `tensor` can be had in the order before `permutation` without work at run time.
bool is_free_to_untranspose(const Rewriter& graph, TensorId tensor,
                            const Permutation& permutation) {
  const TensorInfo info = graph.info(tensor);
  if (info.shape.rank() > permutation.size() || info.quantization.is_per_axis()) return false;
  const Node* source = graph.made_by<Transpose>(tensor);
  return graph.is_constant(tensor) ||
         (source != nullptr && permutation_of(source->layer) == permutation) ||
         keeps_element_order(shape_of(with_rank(graph.dims(tensor), permutation.size())),
                             inverse(permutation));
}

TensorId untransposed(Rewriter& graph, TensorId tensor, const Permutation& permutation) {
  if (graph.rank(tensor) == 0) return tensor;
  const Node* source = graph.made_by<Transpose>(tensor);
  if (source != nullptr && permutation_of(source->layer) == permutation) return source->inputs[0];
  const Dims full = with_rank(graph.dims(tensor), permutation.size());
  const Permutation back = inverse(permutation);
  if (!keeps_element_order(shape_of(full), back))
    return transpose(reshape_as(graph[tensor], full), back).id();
  // Skipping the transposes ahead of it leaves none for this layer to chase a second time.
  while (source != nullptr &&
         keeps_element_order(graph.info(source->inputs[0]).shape, permutation_of(source->layer))) {
    tensor = source->inputs[0];
    source = graph.made_by<Transpose>(tensor);
  }
  return reshape_as(graph[tensor], permuted(full, back)).id();
}

/// Two names may well be one number, but a name is seldom 1.
bool may_have_shape_of(const Rewriter& graph, TensorId tensor, TensorId other) {
  return graph.info(tensor).shape == graph.info(other).shape;
}

/// The layer as it acts on its input before `permutation`, if it can and that is no slower.
std::optional<Layer> ahead_of(const Layer& layer, const Permutation& permutation) {
  const LayerType& type = layer.type();
  if (type.is_elementwise) return layer;
  if (type.ahead_of_transpose == nullptr) return std::nullopt;
  std::optional<Layer> moved = type.ahead_of_transpose(layer, permutation);
  if (!moved || !layer.is<Softmax>()) return moved;
  // It is fastest along the innermost axis, so it moves only to get there.
  const auto& softmax = moved->as<Softmax>();
  const bool gains = softmax.axis != permutation.back() && softmax.axis + 1U == permutation.size();
  return gains ? std::optional<Layer>(Softmax{softmax.beta, -1}) : std::nullopt;
}

/// For a reshape that only adds or drops axes of extent 1, as around a 1-D convolution.
Replacement sink_through_reshape(Rewriter& graph, const Node& node, const Node& source) {
  const Dims from = graph.dims(node.inputs[0]);
  const Dims to = graph.dims(node.outputs[0]);
  const Permutation permutation = permutation_of(source.layer);
  // For each output axis, a rank that orders it among the axes before the transpose. An axis of
  // extent 1 can go anywhere, and goes right after the batch, where a spatial axis would.
  std::vector<int64_t> order;
  size_t axis = 0;
  for (const Dim dim : to) {
    if (dim == 1) {
      order.push_back(0);
      continue;
    }
    while (axis < from.size() && from[axis] == 1) ++axis;
    if (axis == from.size() || from[axis] != dim) return std::nullopt;
    order.push_back(permutation[axis++]);
  }
  while (axis < from.size() && from[axis] == 1) ++axis;
  if (axis < from.size() || shape_of(from).elements() == 0) return std::nullopt;
  Permutation back(to.size());
  std::iota(back.begin(), back.end(), 0);
  std::ranges::stable_sort(back, {},
                           [&](int64_t index) { return order[static_cast<size_t>(index)]; });
  const Value early = reshape_as(graph[source.inputs[0]], permuted(to, back));
  return replaced_by(transpose(early, inverse(back)));
}

}  // namespace

Replacement sink_transpose(Rewriter& graph, const Node& node) {
  const LayerType& type = node.layer.type();
  const bool elementwise = type.is_elementwise;
  if (!elementwise && type.ahead_of_transpose == nullptr && !is_reshape(node.layer))
    return std::nullopt;
  const bool all_are_data = elementwise || type.inputs[0].arity == Slot::Arity::Variadic;
  const size_t data_inputs = all_are_data ? node.inputs.size() : 1;
  const std::span<const TensorId> data = std::span(node.inputs).first(data_inputs);

  const Node* source = nullptr;
  for (const TensorId input : data) {
    // Following a broadcast input would trade a small transpose for a large one.
    const bool broadcast = elementwise && !may_have_shape_of(graph, input, node.outputs[0]);
    if (source == nullptr && !broadcast) source = movable_transpose(graph, input);
  }
  if (source == nullptr || graph.info(node.outputs[0]).quantization.is_per_axis())
    return std::nullopt;
  if (is_reshape(node.layer)) return sink_through_reshape(graph, node, *source);

  const Permutation permutation = permutation_of(source->layer);
  const std::optional<Layer> layer = ahead_of(node.layer, permutation);
  const auto is_free = [&](TensorId input) {
    return is_free_to_untranspose(graph, input, permutation);
  };
  if (!layer || !std::ranges::all_of(data, is_free)) return std::nullopt;

  std::vector<TensorId> inputs = node.inputs;
  for (size_t slot = 0; slot < data_inputs; ++slot)
    inputs[slot] = untransposed(graph, inputs[slot], permutation);
  std::vector<TensorId> outputs = graph.rebuild(node, *layer, std::move(inputs));
  for (size_t slot = 0; slot < outputs.size(); ++slot) {
    if (graph.rank(outputs[slot]) == 0 && slot > 0) continue;  // A tensor's scale has no axes.
    const Value moved = transpose(graph[outputs[slot]], permutation);
    // Only a reduction that drops its axes needs the reshape.
    outputs[slot] = graph.rank(outputs[slot]) == graph.rank(node.outputs[slot])
                        ? moved.id()
                        : reshape_as(moved, graph.dims(node.outputs[slot])).id();
  }
  return outputs;
}

}  // namespace lamina
