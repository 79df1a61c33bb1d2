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
                       graph.shape(resize->inputs[0]).elements(1, 3) == 1;
  return repeats ? resize->inputs[0] : kAbsent;
}

TensorId join_channels(Rewriter& graph, std::vector<TensorId> parts) {
  return parts.size() == 1 ? parts[0] : graph.add(Concat{3}, std::move(parts));
}

}  // namespace

Replacement convolve_pooled_image_once(Rewriter& graph, const Node& node) {
  if (!is_float_pointwise(graph, node)) return std::nullopt;
  const Node* concat = graph.solely_made_by<Concat>(node.inputs[0]);
  if (concat == nullptr || (concat->layer.as<Concat>().axis + 4) % 4 != 3) return std::nullopt;
  const std::vector<TensorId> parts = concat->inputs;
  const auto is_pooled = [&](TensorId part) { return repeated_pixel(graph, part) != kAbsent; };
  if (std::ranges::none_of(parts, is_pooled) || std::ranges::all_of(parts, is_pooled)) {
    return std::nullopt;
  }
  struct Side {
    std::vector<TensorId> inputs;
    std::vector<TensorId> weights;
  } image, pooled;
  const int64_t outputs = graph.shape(node.inputs[1])[0];
  int64_t first = 0;
  for (const TensorId part : parts) {
    const int64_t channels = graph.shape(part)[3];
    Side& side = is_pooled(part) ? pooled : image;
    side.inputs.push_back(is_pooled(part) ? repeated_pixel(graph, part) : part);
    side.weights.push_back(
        graph.add(Slice{{0, 0, 0, first}, {outputs, 1, 1, channels}}, {node.inputs[1]}));
    first += channels;
  }
  const TensorId once =
      graph.add(node.layer, {join_channels(graph, pooled.inputs),
                             join_channels(graph, pooled.weights), input_of(node, 2)});
  const TensorId everywhere =
      graph.rebuild(node, node.layer,
                    {join_channels(graph, image.inputs), join_channels(graph, image.weights)})[0];
  return std::vector{graph.binary(BinaryOperation::Add, everywhere, once)};
}

}  // namespace lamina
