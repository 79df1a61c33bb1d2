// An upsampled image holds no more than the small one did, so a convolution need not look at all of
// its pixels.
#include <algorithm>
#include <bit>

#include "lamina/layers/convolution.h"
#include "lamina/layers/movement.h"
#include "lamina/layers/resize.h"
#include "rewrite/passes/passes.h"

namespace lamina {
namespace {

/// The resizing layers that make a tensor of `source`, first to last.
struct Upsampling {
  TensorId source = kAbsent;
  std::vector<Layer> layers{};
  std::array<double, 2> factors{1, 1};
  bool is_nearest = true;
  /// Whether output `i` is input `i / factor`.
  bool repeats_evenly = true;

  bool enlarges() const { return factors[0] * factors[1] >= 2; }
  Value applied_to(Value image) const {
    for (const Layer& layer : layers) image = add_layer(layer, {image});
    return image;
  }
};

/// Zero if it is not known.
double growth(const Rewriter& graph, const Node& node, size_t axis) {
  const int64_t from = graph.info(node.inputs[0]).shape[axis];
  const int64_t to = graph.info(node.outputs[0]).shape[axis];
  if (from > 0 && to > 0) return static_cast<double>(to) / static_cast<double>(from);
  const auto* layer = node.layer.get_if<Resample>();
  return layer != nullptr && layer->size < 0 ? layer->scale : 0;
}

bool repeats_evenly(const Resample& layer, double factor) {
  using enum ResampleCoordinates;
  using enum ResampleRounding;
  if (layer.scale != 0 && layer.scale != factor) return false;
  if (layer.coordinates == Asymmetric) return layer.rounding == Down;
  return layer.coordinates == HalfPixel && (layer.rounding == HalfDown || layer.rounding == HalfUp);
}

Upsampling upsampling_of(const Rewriter& graph, TensorId tensor) {
  Upsampling result{tensor};
  for (const Node* node = nullptr; result.layers.size() < 2; result.source = node->inputs[0]) {
    node = graph.readers(result.source) == 1 ? graph.producer(result.source) : nullptr;
    const auto* both = node != nullptr ? node->layer.get_if<Resize>() : nullptr;
    const auto* one = node != nullptr ? node->layer.get_if<Resample>() : nullptr;
    if (both == nullptr && one == nullptr) break;
    if (graph.info(node->inputs[0]).quantization != graph.info(result.source).quantization) break;
    if (both != nullptr) {
      if (both->layout != Layout::ChannelsLast) break;
      for (size_t axis = 0; axis < 2; ++axis)
        result.factors[axis] *= growth(graph, *node, axis + 1);
      result.is_nearest &= both->method == ResizeMethod::Nearest;
      result.repeats_evenly &= !both->align_corners;
    } else {
      const auto axis = static_cast<size_t>(one->axis + 4) % 4;
      if ((axis != 1 && axis != 2) || one->coordinates == ResampleCoordinates::Crop) break;
      result.repeats_evenly &=
          result.factors[axis - 1] == 1 && repeats_evenly(*one, growth(graph, *node, axis));
      result.factors[axis - 1] *= growth(graph, *node, axis);
      result.is_nearest &= one->method == Interpolation::Nearest;
    }
    result.layers.insert(result.layers.begin(), node->layer);
  }
  // Any other factor's inverse is rounded, and so some of the positions may be too.
  for (const double factor : result.factors) {
    result.repeats_evenly &= result.is_nearest && factor >= 1 && factor <= 16 &&
                             factor == std::bit_floor(static_cast<unsigned>(factor));
  }
  return result;
}

/// Channels last, with constant weights and one group.
const Convolution2d* plain_convolution(const Rewriter& graph, const Node& node) {
  const auto* layer = node.layer.get_if<Convolution2d>();
  const bool is_plain = layer != nullptr && layer->layout == Layout::ChannelsLast &&
                        layer->groups == 1 && layer->strides == Size2{1, 1} &&
                        graph.is_constant(node.inputs[1]);
  return is_plain ? layer : nullptr;
}

bool is_one_pixel(const Rewriter& graph, TensorId image) {
  return graph.info(image).shape.elements(1, 3) == 1;
}

/// The output channels must then be upsampled instead, which a few inputs do not repay.
bool pays_to_convolve_first(const Rewriter& graph, const Upsampling& upsampling, int64_t outputs) {
  const int64_t inputs = graph.info(upsampling.source).shape[3];
  return upsampling.enlarges() &&
         (inputs >= std::min<int64_t>(outputs, 16) || is_one_pixel(graph, upsampling.source));
}

/// With many channels, Winograd's method would halve the products along each axis anyway.
bool phases_pay(const Shape& filter, const Upsampling& upsampling) {
  double saving = 1;
  for (size_t axis = 0; axis < 2; ++axis) {
    const auto taps = static_cast<double>(filter[axis + 1]);
    const double factor = upsampling.factors[axis];
    if (taps > 1) saving *= taps * factor / (taps + factor - 1) / 2;
  }
  return saving >= 1 || std::min(filter[0], filter[3]) < 32;
}

/// A convolution of joined channels is the sum of those of its parts.
Replacement convolve_parts(Rewriter& graph, const Node& node, const std::vector<TensorId>& parts) {
  const Value weights = graph[node.inputs[1]];
  const auto goes_first = [&](TensorId part) {
    return pays_to_convolve_first(graph, upsampling_of(graph, part), weights.extent(0));
  };
  if (std::ranges::none_of(parts, goes_first)) return std::nullopt;
  Value bias = graph[input_of(node, 2)];
  Values terms;
  Values large_inputs;
  Values large_weights;
  int64_t first = 0;
  for (const TensorId part : parts) {
    const Value own = slice(weights, 3, first, graph[part].extent(3));
    first += graph[part].extent(3);
    if (!goes_first(part)) {
      large_inputs.push_back(graph[part]);
      large_weights.push_back(own);
      continue;
    }
    const Upsampling upsampling = upsampling_of(graph, part);
    const Value small =
        add_layer(node.layer, {graph[upsampling.source], own, std::exchange(bias, {})});
    const bool broadcasts =
        is_one_pixel(graph, upsampling.source) && !std::ranges::all_of(parts, goes_first);
    terms.push_back(broadcasts ? small : upsampling.applied_to(small));
  }
  // This comes last, so that it can add the others as it finishes.
  if (!large_inputs.empty()) {
    terms.push_back(graph[graph.rebuild(
        node, node.layer, ids_of({concat(large_inputs, 3), concat(large_weights, 3)}))[0]]);
  }
  Value sum = terms.back();
  for (const Value term : std::span(terms).first(terms.size() - 1)) sum = sum + term;
  return replaced_by(sum);
}

}  // namespace

Replacement convolve_before_upsampling(Rewriter& graph, const Node& node) {
  const Convolution2d* layer = plain_convolution(graph, node);
  if (layer == nullptr || layer->pad_before != Size2{} || layer->pad_after != Size2{} ||
      graph.shape(node.inputs[1]).elements(1, 3) != 1)
    return std::nullopt;
  const bool is_float = graph.is_float32(node.inputs[0]);
  if (const Node* join = graph.solely_made_by<Concat>(node.inputs[0])) {
    const bool joins_channels = (join->layer.as<Concat>().axis + 4) % 4 == 3;
    return is_float && joins_channels ? convolve_parts(graph, node, join->inputs) : std::nullopt;
  }
  const Upsampling upsampling = upsampling_of(graph, node.inputs[0]);
  if (!(is_float || upsampling.is_nearest) ||
      !pays_to_convolve_first(graph, upsampling, graph[node.inputs[1]].extent(0)))
    return std::nullopt;
  std::vector<TensorId> inputs = node.inputs;
  inputs[0] = upsampling.source;
  return replaced_by(upsampling.applied_to(graph[graph.rebuild(node, node.layer, inputs)[0]]));
}

Replacement convolve_in_phases(Rewriter& graph, const Node& node) {
  const Convolution2d* layer = plain_convolution(graph, node);
  if (layer == nullptr || layer->dilations != Size2{1, 1} || !graph.is_float32(node.inputs[0]))
    return std::nullopt;
  const Upsampling upsampling = upsampling_of(graph, node.inputs[0]);
  if (!upsampling.enlarges() || !upsampling.repeats_evenly) return std::nullopt;
  const Shape filter = graph.shape(node.inputs[1]);
  if (filter.elements(1, 3) == 1 || !phases_pay(filter, upsampling)) return std::nullopt;
  TransposeConvolution2d phases;
  Value weights = graph[node.inputs[1]];
  for (size_t axis = 0; axis < 2; ++axis) {
    const int64_t taps = filter[axis + 1];
    const WindowAxis window =
        window_axis(*layer, axis, graph.info(node.inputs[0]).shape[axis + 1], taps);
    if (window.pad_before == kUnknown || std::max(window.pad_before, window.pad_after) >= taps)
      return std::nullopt;
    const auto factor = static_cast<int32_t>(upsampling.factors[axis]);
    phases.strides[axis] = factor;
    phases.pad_before[axis] = static_cast<int32_t>(taps - 1 - window.pad_before);
    phases.pad_after[axis] = static_cast<int32_t>(taps - 1 - window.pad_after);
    // Each copy of an input spreads the reversed filter, one place further on than the last.
    const auto own_axis = static_cast<int64_t>(axis) + 1;
    weights = reverse(weights, own_axis);
    for (int64_t copies = 1; copies < factor; copies *= 2)
      weights = pad(weights, own_axis, 0, copies) + pad(weights, own_axis, copies, 0);
  }
  return graph.rebuild(node, phases, {upsampling.source, weights.id(), input_of(node, 2)});
}

}  // namespace lamina
