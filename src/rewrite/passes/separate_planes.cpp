// Pooling and resizing treat each channel by itself. Where one still stands between the two
// transposes that gave it channels last, each channel can be an image of its own instead.

#include <algorithm>

#include "lamina/layers/movement.h"
#include "lamina/layers/pooling.h"
#include "lamina/layers/resize.h"
#include "rewrite/passes/passes.h"

namespace lamina {
namespace {

bool keeps_channels_apart(const Layer& layer) {
  const auto is_last = [](const auto* own) {
    return own != nullptr && own->layout == Layout::ChannelsLast;
  };
  return is_last(layer.get_if<Pooling2d>()) || is_last(layer.get_if<Pooling3d>()) ||
         is_last(layer.get_if<Resize>());
}

/// Vectors then run along rows, which pays if those are long or the channels too few to fill one.
bool suits_planes(const Shape& input, const Shape& output) {
  constexpr int64_t kLongRow = 32;
  constexpr int64_t kFewChannels = 4;
  return std::max(input.back(), output.back()) >= kLongRow || input[1] <= kFewChannels;
}

}  // namespace

Replacement separate_planes(Rewriter& graph, const Node& node) {
  if (!node.layer.is<Transpose>() || graph.readers(node.inputs[0]) != 1) return std::nullopt;
  const Node* middle = graph.producer(node.inputs[0]);
  if (middle == nullptr || !keeps_channels_apart(middle->layer)) return std::nullopt;
  const Node* first = graph.solely_made_by<Transpose>(middle->inputs[0]);
  const Shape output = graph.info(node.outputs[0]).shape;
  const Permutation permutation = to_channels_last(output.rank());
  if (first == nullptr || permutation_of(first->layer) != permutation ||
      permutation_of(node.layer) != inverse(permutation)) {
    return std::nullopt;
  }
  // Adding a layer moves the graph's nodes.
  const Node layer = *middle;
  const Value x = graph[first->inputs[0]];
  const Shape input = x.info().shape;
  if (!input.is_static() || !suits_planes(input, output)) return std::nullopt;
  const Value planes = reshape(x, joined(joined({input.elements(0, 2)}, part(x.shape(), 2)), {1}));
  const Value result = graph[graph.rebuild(layer, layer.layer, {planes.id()})[0]];
  return replaced_by(reshape(result, {output.begin(), output.end()}));
}

}  // namespace lamina
