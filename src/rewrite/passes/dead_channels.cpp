// Pruning by channel, and weight decay, leave channels that are always zero or that nothing reads.
#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

#include "lamina/layers/convolution.h"
#include "lamina/layers/matrix.h"
#include "numerics/clamp.h"
#include "rewrite/passes/passes.h"

namespace lamina {
namespace {

/// Weights may have to be read or computed to be looked at. Larger ones than this are left alone
/// until a smaller one has shown that the model has dead channels.
constexpr size_t kProbedBytes = size_t{64} << 10U;
/// Kernels would gain nothing from a part of a vector.
constexpr size_t kChannelStep = 8;

using Flags = std::vector<bool>;

/// Where a product's weights have their input and output channels.
struct WeightAxes {
  size_t inputs;
  size_t outputs;
};

std::optional<WeightAxes> weight_axes(const Rewriter& graph, const Node& node) {
  std::optional<WeightAxes> axes;
  if (const auto* dense = node.layer.get_if<FullyConnected>())
    axes = dense->inputs_major ? WeightAxes{0, 1} : WeightAxes{1, 0};
  const auto* image = node.layer.get_if<Convolution2d>();
  if (image != nullptr && image->layout == Layout::ChannelsLast && image->groups == 1)
    axes = {3, 0};
  const auto* depthwise = node.layer.get_if<DepthwiseConvolution2d>();
  if (depthwise != nullptr && depthwise->layout == Layout::ChannelsLast) axes = {3, 3};
  if (!axes || !graph.is_constant(node.inputs[1])) return std::nullopt;
  const TensorInfo weights = graph.info(node.inputs[1]);
  const Shape input = graph.info(node.inputs[0]).shape;
  const TensorId bias = input_of(node, 2);
  const bool suits =
      (weights.type == DataType::Float32 || (is_8_bit(weights.type) && weights.is_quantized())) &&
      (bias == kAbsent || graph.is_constant(bias)) && weights.elements() > 0 && input.is_ranked() &&
      input.back() == weights.shape[axes->inputs];
  return suits ? axes : std::nullopt;
}

template <class T, class IsZero>
Flags zero_slices(const Tensor& weights, size_t axis, const IsZero& is_zero) {
  const Shape& shape = weights.shape();
  const auto inner = static_cast<size_t>(shape.elements(axis + 1, shape.rank()));
  const auto* const values = static_cast<const T*>(weights.data());
  Flags zeros(static_cast<size_t>(shape[axis]), true);
  const size_t count = weights.info().elements();
  for (size_t channel = 0; channel < zeros.size(); ++channel) {
    for (size_t at = channel * inner; at < count && zeros[channel]; at += zeros.size() * inner)
      zeros[channel] = std::all_of(values + at, values + at + inner, is_zero);
  }
  return zeros;
}

/// For each index of `axis`, whether all of its weights are zero. A denormal counts as zero.
Flags zero_slices(const Tensor& weights, size_t axis) {
  if (weights.type() == DataType::Float32) {
    return zero_slices<float>(weights, axis, [](float weight) {
      return std::abs(weight) < std::numeric_limits<float>::min();
    });
  }
  const std::span<const int32_t> zero_points = weights.info().quantization.zero_points();
  if (std::ranges::count(zero_points, zero_points[0]) != std::ssize(zero_points))
    return Flags(static_cast<size_t>(weights.shape()[axis]));
  const auto zero = static_cast<uint8_t>(zero_points[0]);
  return zero_slices<uint8_t>(weights, axis, [zero](uint8_t code) { return code == zero; });
}

/// A constant with only these indices of `axis`.
Tensor with_channels(const Tensor& whole, size_t axis, const std::vector<size_t>& kept) {
  TensorInfo info = whole.info();
  const auto channels = static_cast<size_t>(info.shape[axis]);
  const auto outer = static_cast<size_t>(info.shape.elements(0, axis));
  const size_t bytes = info.bytes() / outer / channels;
  info.shape[axis] = std::ssize(kept);
  if (const Quantization& all = whole.info().quantization;
      all.is_per_axis() && all.axis() == axis) {
    std::vector<float> scales;
    std::vector<int32_t> zero_points;
    for (const size_t channel : kept) {
      scales.push_back(all.scale(channel));
      zero_points.push_back(all.zero_point(channel));
    }
    info.quantization = {std::move(scales), std::move(zero_points), axis};
  }
  Tensor part = Tensor::uninitialized(info);
  std::byte* to = part.bytes().data();
  for (size_t i = 0; i < outer; ++i) {
    for (const size_t channel : kept)
      to = std::copy_n(whole.bytes().data() + (i * channels + channel) * bytes, bytes, to);
  }
  return part;
}

/// The layers that keep channels apart between two products that mix them, and the first of those.
std::vector<const Node*> path_to(const Rewriter& graph, const Node& last) {
  constexpr size_t kLongest = 6;
  std::vector<const Node*> path;
  for (TensorId tensor = last.inputs[0]; path.size() < kLongest; tensor = path[0]->inputs[0]) {
    const Node* node = graph.readers(tensor) == 1 ? graph.producer(tensor) : nullptr;
    if (node == nullptr || graph.info(tensor).quantization.is_per_axis()) break;
    const std::optional<WeightAxes> axes = weight_axes(graph, *node);
    if (!axes && !node->layer.is<Activation>()) break;
    path.insert(path.begin(), node);
    if (axes && axes->inputs != axes->outputs) return path;
  }
  return {};
}

/// What is known of a channel's values, in the order of how much.
enum class Sign : uint8_t { Any, NotPositive, Zero };

/// Updates what is known of each channel for one more layer.
void follow(Rewriter& graph, const Node& node, std::vector<Sign>& signs) {
  const TensorInfo output = graph.info(node.outputs[0]);
  const auto zero = static_cast<float>(output.quantization.zero_point());
  const std::optional<WeightAxes> axes = weight_axes(graph, node);
  if (!axes) {
    const bool keeps_zero =
        graph.info(node.inputs[0]).quantization.zero_point() == output.quantization.zero_point();
    const std::optional<Bounds> bounds = clamp_of(graph.graph().operation(node));
    if (!keeps_zero || !bounds || bounds->low > zero || bounds->high < zero) {
      std::ranges::fill(signs, Sign::Any);
    } else if (bounds->low == zero) {
      std::ranges::replace(signs, Sign::NotPositive, Sign::Zero);
    }
    return;
  }
  const Flags zeros = zero_slices(graph[node.inputs[1]].tensor(), axes->outputs);
  const Value bias = graph[input_of(node, 2)];
  // A quantised bias is added as it is stored.
  const std::vector<double> biases =
      bias.is_present() ? bias.tensor().viewed_as({bias.info().shape, bias.type()}).to_reals()
                        : std::vector<double>();
  // A quantised ReLU is often just a type that has nothing below zero.
  const bool saturates = output.is_quantized() && zero == range_of(output.type).min;
  for (size_t i = 0; i < signs.size(); ++i) {
    const double value = biases.empty() ? 0 : biases[i];
    if (!(zeros[i] || signs[i] == Sign::Zero) || !(value <= 0)) {
      signs[i] = Sign::Any;
    } else {
      signs[i] = value == 0 || saturates ? Sign::Zero : Sign::NotPositive;
    }
  }
}

/// The channels to keep; none if too few would go.
std::vector<size_t> live_channels(const Flags& unread, const std::vector<Sign>& signs) {
  const auto is_live = [&](size_t i) { return !unread[i] && signs[i] != Sign::Zero; };
  size_t live = 0;
  for (size_t i = 0; i < signs.size(); ++i) live += is_live(i) ? 1 : 0;
  const size_t count = std::max<size_t>((live + kChannelStep - 1) / kChannelStep, 1) * kChannelStep;
  if (count * 8 > signs.size() * 7) return {};
  std::vector<size_t> kept;
  for (size_t i = 0, spare = count - live; i < signs.size(); ++i) {
    if (!is_live(i) && spare == 0) continue;
    spare -= is_live(i) ? 0 : 1;
    kept.push_back(i);
  }
  return kept;
}

}  // namespace

Replacement remove_dead_channels(Rewriter& graph, const Node& node) {
  const std::optional<WeightAxes> axes = weight_axes(graph, node);
  if (!axes || axes->inputs == axes->outputs) return std::nullopt;
  const std::vector<const Node*> path = path_to(graph, node);
  if (path.empty()) return std::nullopt;
  const size_t bytes =
      std::max(graph.info(node.inputs[1]).bytes(), graph.info(path[0]->inputs[1]).bytes());
  if (bytes > kProbedBytes && !graph.has_dead_channels) return std::nullopt;

  const Tensor weights = graph[node.inputs[1]].tensor();
  const Flags unread = zero_slices(weights, axes->inputs);
  std::vector<Sign> signs(unread.size());
  for (const Node* step : path) follow(graph, *step, signs);
  const std::vector<size_t> kept = live_channels(unread, signs);
  if (kept.empty()) return std::nullopt;
  graph.has_dead_channels = true;

  const auto narrowed = [&](const Tensor& whole, size_t axis) {
    return graph.graph().add_constant(with_channels(whole, axis, kept));
  };
  TensorId tensor = path[0]->inputs[0];
  for (const Node* step : path) {
    std::vector<TensorId> inputs = step->inputs;
    inputs[0] = tensor;
    if (const std::optional<WeightAxes> own = weight_axes(graph, *step)) {
      inputs[1] = narrowed(graph[inputs[1]].tensor(), own->outputs);
      if (input_of(*step, 2) != kAbsent) inputs[2] = narrowed(graph[inputs[2]].tensor(), 0);
    }
    tensor = graph.rebuild(*step, step->layer, std::move(inputs))[0];
  }
  return graph.rebuild(node, node.layer,
                       {tensor, narrowed(weights, axes->inputs), input_of(node, 2)});
}

}  // namespace lamina
