// Segmentation networks pool a whole image, stretch that pixel over it and join it to other
// features.
#include <algorithm>

#include "lamina/layers/convolution.h"
#include "lamina/layers/movement.h"
#include "lamina/layers/resize.h"
#include "rewrite/passes/passes.h"

namespace lamina {
namespace {

bool is_float_pointwise(const Rewriter& graph, const Node& node) {
  const auto* layer = node.layer.get_if<Convolution2d>();
  return layer != nullptr && layer->layout == Layout::ChannelsLast && layer->groups == 1 &&
         layer->strides == Size2{1, 1} && layer->pad_before == Size2{} &&
         layer->pad_after == Size2{} && graph.is_float32(node.inputs[0]) &&
         graph.is_constant(node.inputs[1]) && graph.shape(node.inputs[1]).elements(1, 3) == 1;
}

/// The one pixel that `tensor` repeats, or `kAbsent`.
TensorId repeated_pixel(const Rewriter& graph, TensorId tensor) {
  const Node* resize = graph.made_by<Resize>(tensor);
  const bool repeats = resize != nullptr &&
                       resize->layer.as<Resize>().layout == Layout::ChannelsLast &&
                       graph.info(resize->inputs[0]).shape.elements(1, 3) == 1;
  return repeats ? resize->inputs[0] : kAbsent;
}

}  // namespace

Replacement convolve_pooled_image_once(Rewriter& graph, const Node& node) {
  if (!is_float_pointwise(graph, node)) return std::nullopt;
  const Node* join = graph.solely_made_by<Concat>(node.inputs[0]);
  if (join == nullptr || (join->layer.as<Concat>().axis + 4) % 4 != 3) return std::nullopt;
  const std::vector<TensorId> parts = join->inputs;
  const auto is_pooled = [&](TensorId part) { return repeated_pixel(graph, part) != kAbsent; };
  if (std::ranges::none_of(parts, is_pooled) || std::ranges::all_of(parts, is_pooled)) {
    return std::nullopt;
  }
  struct Side {
    Values inputs;
    Values weights;
  } image, pooled;
  int64_t first = 0;
  for (const TensorId part : parts) {
    const int64_t channels = graph[part].extent(3);
    Side& side = is_pooled(part) ? pooled : image;
    side.inputs.push_back(graph[is_pooled(part) ? repeated_pixel(graph, part) : part]);
    side.weights.push_back(slice(graph[node.inputs[1]], 3, first, channels));
    first += channels;
  }
  const Value once = add_layer(
      node.layer, {concat(pooled.inputs, 3), concat(pooled.weights, 3), graph[input_of(node, 2)]});
  const TensorId everywhere = graph.rebuild(
      node, node.layer, ids_of({concat(image.inputs, 3), concat(image.weights, 3)}))[0];
  return replaced_by(graph[everywhere] + once);
}

}  // namespace lamina
