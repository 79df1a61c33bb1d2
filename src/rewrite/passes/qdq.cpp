#include <algorithm>
#include <cmath>

#include "lamina/layers.h"
#include "layers/arithmetic.h"
#include "numerics/clamp.h"
#include "rewrite/passes/passes.h"

namespace lamina {
namespace {

/// The quantised tensor that `tensor` is the float form of, or `kAbsent`.
TensorId stored_form(const Rewriter& graph, TensorId tensor) {
  const Node* source = graph.made_by<Dequantize>(tensor);
  return source != nullptr && graph.info(source->inputs[0]).is_quantized() ? source->inputs[0]
                                                                           : kAbsent;
}

bool is_activation_of_type(const Rewriter& graph, TensorId stored, DataType type) {
  if (stored == kAbsent) return false;
  const TensorInfo info = graph.info(stored);
  return info.type == type && !info.quantization.is_per_axis();
}

class Group {
 public:
  Group(Rewriter& graph, const Quantize& target) : graph_(graph), target_(target) {}

  /// `tensor` in the target quantisation, computed without floats; or `kAbsent`.
  TensorId quantized(TensorId tensor, int depth = 0) {
    constexpr int kDeepest = 8;
    if (const TensorId stored = stored_form(graph_, tensor); stored != kAbsent) {
      return is_activation_of_type(graph_, stored, target_.type)
                 ? add_layer(target_, {graph_[stored]}).id()
                 : kAbsent;
    }
    const Node* node = graph_.readers(tensor) == 1 ? graph_.producer(tensor) : nullptr;
    if (node == nullptr || depth == kDeepest || !graph_.is_float32(tensor)) return kAbsent;
    const LayerType& type = node->layer.type();
    // Quantising may come before or after these.
    if ((type.only_moves && node->outputs.size() == 1) ||
        (clamp_of(graph_.graph().operation(*node)) &&
         stored_form(graph_, node->inputs[0]) == kAbsent)) {
      std::vector<TensorId> inputs = node->inputs;
      inputs[0] = quantized(inputs[0], depth + 1);
      return inputs[0] == kAbsent ? kAbsent : build(*node, std::move(inputs));
    }
    if (type.has_quantized_form && type.has_quantized_form(node->layer)) return plain_layer(*node);
    const std::optional<ChannelAxes> axes = channel_axes(graph_.graph(), *node);
    return axes ? product(*node, axes->weights) : kAbsent;
  }

 private:
  static constexpr double kRounding = 1 - 0x1p-20;

  TensorId build(const Node& node, std::vector<TensorId> inputs) {
    return graph_.graph().add(node.layer, std::move(inputs), {node.name, {target_.quantization}});
  }

  TensorId plain_layer(const Node& node) {
    // A quantised softmax's terms have 23 bits, too few for much finer steps than this.
    if (node.layer.is<Softmax>() && target_.quantization.scale() < 0x1p-16F) return kAbsent;
    std::vector<TensorId> inputs = node.inputs;
    for (TensorId& input : inputs) {
      input = stored_form(graph_, input);
      if (!is_activation_of_type(graph_, input, target_.type)) return kAbsent;
    }
    return build(node, std::move(inputs));
  }

  TensorId product(const Node& node, size_t channel_axis) {
    const TensorId input = stored_form(graph_, node.inputs[0]);
    const TensorId weights = stored_form(graph_, node.inputs[1]);
    if (weights == kAbsent || !is_activation_of_type(graph_, input, target_.type)) return kAbsent;
    const Quantization scales = graph_.info(weights).quantization;
    if (!is_8_bit(graph_.info(weights).type) ||
        (scales.is_per_axis() && scales.axis() != channel_axis))
      return kAbsent;
    const double room = room_for_bias(node, graph_.info(input), graph_.info(weights));
    if (room < 0) return kAbsent;
    const TensorId bias = input_of(node, 2);
    if (bias == kAbsent) return build(node, {input, weights});
    const TensorId source = stored_form(graph_, bias) != kAbsent ? stored_form(graph_, bias) : bias;
    if (!graph_.is_constant(source)) return kAbsent;
    const float input_scale = graph_.info(input).quantization.scale();
    const Quantization coarser = scales_for_bias(source, input_scale, graph_.info(weights), room);
    const TensorId stored = stored_bias(source, input_scale, coarser, room);
    if (stored == kAbsent) return kAbsent;
    if (coarser == scales) return build(node, {input, weights, stored});
    const Quantize rescale{graph_.info(weights).type, coarser};
    return build(node, {input, add_layer(rescale, {graph_[weights]}).id(), stored});
  }

  /// Quantisers give a dead channel so fine a scale that its bias all but fills int32. Such a scale
  /// is doubled, if that cannot move a result by more than a small part of a step.
  Quantization scales_for_bias(TensorId bias, float input_scale, const TensorInfo& weights,
                               double room) const {
    const Quantization& own = weights.quantization;
    if (!own.is_per_axis() || graph_.info(bias).elements() != own.scales().size()) return own;
    // Each weight moves by at most one of its old steps.
    const double most_units = (INT32_MAX - room) / static_cast<double>(largest_centred(weights));
    const std::vector<double> values = graph_.graph().constant(bias).value().to_reals();
    std::vector<float> scales(own.scales().begin(), own.scales().end());
    for (size_t channel = 0; channel < scales.size(); ++channel) {
      const double unit = scales[channel] * input_scale;
      if (std::abs(values[channel]) >= kRounding * room * unit &&
          most_units * unit <= target_.quantization.scale() / 64)
        scales[channel] *= 2;
    }
    return {std::move(scales), {own.zero_points().begin(), own.zero_points().end()}, own.axis()};
  }

  /// What the largest possible sum of products leaves of int32. The float layer does not wrap, so
  /// the quantised one must not.
  double room_for_bias(const Node& node, const TensorInfo& input, const TensorInfo& weights) const {
    const Operation operation = graph_.graph().operation(node);
    // A transposed convolution's outputs have unequal numbers of terms, but no more than a filter.
    const size_t channel_axis = node.layer.type().channel_axes(operation)->weights;
    const Dims filter = graph_.dims(node.inputs[1]);
    double terms = 1;
    for (size_t axis = node.layer.is<BatchMatMul>() ? filter.size() - 2 : 0; axis < filter.size();
         ++axis) {
      if (axis != channel_axis) terms *= static_cast<double>(filter[axis].number());
    }
    return INT32_MAX -
           (terms * static_cast<double>(largest_centred(input) * largest_centred(weights)));
  }

  /// The bias in the sum's own units, since it is added as stored; or `kAbsent` if those cannot
  /// hold it to within the output's step, or it passes `room` of them.
  TensorId stored_bias(TensorId source, float input_scale, const Quantization& weights,
                       double room) {
    std::vector<float> units(weights.scales().begin(), weights.scales().end());
    for (float& unit : units) unit *= input_scale;
    if (!std::ranges::all_of(units, [](float unit) { return std::isnormal(unit); })) return kAbsent;
    const Quantization in_units(std::move(units), {}, 0);
    const std::vector<double> values = graph_.graph().constant(source).value().to_reals();
    const bool is_in_units =
        graph_.info(source).type == DataType::Int32 && graph_.info(source).quantization == in_units;
    for (size_t channel = 0; channel < values.size(); ++channel) {
      const double unit = in_units.scale(channel);
      const bool fits = std::abs(values[channel]) < kRounding * room * unit;
      const double error = is_in_units ? 0 : std::abs(std::remainder(values[channel], unit));
      if (!fits || error > target_.quantization.scale() / 2) return kAbsent;
    }
    if (is_in_units) return source;
    return add_layer(Quantize{DataType::Int32, in_units}, {graph_[source]}).id();
  }

  Rewriter& graph_;
  const Quantize& target_;
};

/// Whether a per-axis tensor's scales still lie along one axis after the reshape.
bool keeps_scaled_axis(const TensorInfo& input, const Shape& output) {
  if (!input.quantization.is_per_axis()) return true;
  if (!input.shape.is_static() || !output.is_static()) return false;
  const size_t scaled = input.quantization.axis();
  for (size_t axis = 0; axis < output.rank(); ++axis) {
    if (output[axis] == input.shape[scaled] &&
        output.elements(0, axis) == input.shape.elements(0, scaled)) {
      return true;
    }
  }
  return false;
}

/// Importers put these between a dequantisation and the layer that it was meant for.
Replacement dequantize_later(Rewriter& graph, const Node& node) {
  const TensorId stored = stored_form(graph, node.inputs[0]);
  if (stored == kAbsent) return std::nullopt;
  const TensorInfo output = graph.info(node.outputs[0]);
  if (is_reshape(node.layer) && !keeps_scaled_axis(graph.info(stored), output.shape))
    return std::nullopt;
  Values inputs = values_of(graph.graph(), node.inputs);
  inputs[0] = graph[stored];
  return replaced_by(add_layer(Dequantize{output.type}, {add_layer(node.layer, inputs)}));
}

}  // namespace

Replacement fuse_qdq_group(Rewriter& graph, const Node& node) {
  if (is_reshape(node.layer) || node.layer.is<Transpose>()) return dequantize_later(graph, node);
  const auto* target = node.layer.get_if<Quantize>();
  if (target == nullptr || !is_8_bit(target->type) || target->quantization.is_per_axis() ||
      !graph.is_float32(node.inputs[0])) {
    return std::nullopt;
  }
  const TensorId result = Group(graph, *target).quantized(node.inputs[0]);
  if (result == kAbsent) return std::nullopt;
  return {{result}};
}

}  // namespace lamina
