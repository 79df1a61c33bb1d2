#include "tflite/operators/pieces.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "core/checked.h"
#include "lamina/layers/control_flow.h"
#include "lamina/layers/conversion.h"
#include "lamina/layers/indexing.h"
#include "lamina/layers/movement.h"
#include "layers/extents.h"

namespace lamina::tflite {
namespace {

/// Whether some stored value of a quantised tensor lies outside [low, high].
bool can_leave(const TensorInfo& info, float low, float high) {
  const auto stored = [&](float real) {
    return std::nearbyint(real / info.quantization.scale()) +
           static_cast<float>(info.quantization.zero_point());
  };
  const IntegerRange range = range_of(info.type);
  return stored(low) > static_cast<float>(range.min) ||
         stored(high) < static_cast<float>(range.max);
}

Slice slice_layer(size_t rank, size_t axis, int64_t first, int64_t count) {
  if (axis >= rank) invalid("a tensor of rank {} has no axis {}", rank, axis);
  Slice slice{Integers(rank, 0), Integers(rank, -1)};
  slice.begin[axis] = first;
  slice.size[axis] = count;
  return slice;
}

}  // namespace

FusedActivation fused_activation(Site& site) {
  const int32_t code = site.option("fused_activation_function");
  if (code < 0 || code > static_cast<int32_t>(FusedActivation::Tanh)) {
    refuse("its fused activation is {}", code);
  }
  return static_cast<FusedActivation>(code);
}

Activation activation_layer(FusedActivation activation) {
  if (activation == FusedActivation::Relu) return {ActivationFunction::Relu};
  if (activation == FusedActivation::ReluN1To1) return {ActivationFunction::Clamp, -1, 1};
  if (activation == FusedActivation::Relu6) return {ActivationFunction::Clamp, 0, 6};
  return {ActivationFunction::Tanh};
}

TensorId activated(Site& site, TensorId tensor) {
  const FusedActivation activation = fused_activation(site);
  if (activation == FusedActivation::None) return tensor;
  // The format defines it, but LiteRT leaves it out, so neither result can be called right.
  if (activation == FusedActivation::Tanh) refuse("its fused activation is TANH");
  const Activation clamp = activation_layer(activation);
  const float high =
      activation == FusedActivation::Relu ? std::numeric_limits<float>::infinity() : clamp.b;
  const TensorInfo info = site.info(tensor);
  if (info.is_quantized() && !can_leave(info, clamp.a, high)) return tensor;
  return site.add(clamp, {tensor});
}

TensorId as_output(Site& site, TensorId tensor, size_t slot) {
  const TensorInfo& found = site.graph().info(tensor);
  const TensorInfo& declared = site.output(slot);
  if (!found.shape.is_ranked()) return tensor;
  if (found.type != declared.type) {
    refuse("output {} is {} instead of {}", slot, to_string(declared.type), to_string(found.type));
  }
  if (found.quantization == declared.quantization) return tensor;
  return site.add(Bitcast{declared.type, declared.quantization}, {tensor});
}

TensorId stored_input(Site& site, size_t slot) {
  // Scales along an axis would not fit the input, and a wrong type is reported where it is used.
  const TensorInfo& output = site.output();
  const bool fits = site.info(slot).type == output.type && !output.quantization.is_per_axis();
  return fits ? as_output(site, site.in(slot)) : site.in(slot);
}

TensorId hybrid_weights(Site& site, TensorId weights) {
  // The first converters stored symmetric int8 weights under the type uint8.
  const TensorInfo info = site.info(weights);
  if (info.type != DataType::UInt8 || !info.is_quantized() || info.quantization.zero_point() != 0) {
    return weights;
  }
  return site.add(Bitcast{DataType::Int8, info.quantization}, {weights});
}

TensorId weight(Site& site, size_t slot, size_t data_slot) {
  const TensorId tensor = site.optional(slot);
  if (tensor == kAbsent) return tensor;
  const DataType type = site.graph().info(site.in(data_slot)).type;
  const TensorInfo& info = site.graph().info(tensor);
  if (!is_float(type) || info.type == type) return tensor;
  if (!info.is_quantized() && info.type != DataType::Float16) return tensor;
  return site.add(Dequantize{type}, {hybrid_weights(site, tensor)});
}

Padding padding(Site& site) {
  const int32_t code = site.option("padding");
  if (code != 0 && code != 1) refuse("its padding is {}", code);
  return code == 0 ? Padding::Same : Padding::Explicit;
}

TensorId reshaped(Site& site, TensorId tensor, const Integers& shape) {
  if (std::ranges::equal(site.graph().info(tensor).shape, shape)) return tensor;
  return site.add(Reshape{shape}, {tensor});
}

TensorId as_rows(Site& site, TensorId tensor, int64_t length) {
  const Shape& shape = site.graph().info(tensor).shape;
  if (shape.rank() == 2 && shape.back() == length) return tensor;
  return site.add(Reshape{{-1, length}}, {tensor});
}

TensorId cast(Site& site, TensorId tensor, DataType type) {
  return site.graph().info(tensor).type == type ? tensor : site.add(Cast{type}, {tensor});
}

TensorId swap_axes(Site& site, TensorId tensor, int64_t a, int64_t b) {
  Integers order(site.info(tensor).shape.rank());
  std::iota(order.begin(), order.end(), 0);
  std::swap(order[resolve_axis(a, order.size())], order[resolve_axis(b, order.size())]);
  return site.add(Transpose{order}, {tensor});
}

TensorId slice_along(Site& site, TensorId tensor, size_t axis, int64_t first, int64_t count) {
  return site.add(slice_layer(site.info(tensor).shape.rank(), axis, first, count), {tensor});
}

TensorId first_rows(Site& site, TensorId tensor, TensorId count) {
  TensorInfo output = site.info(tensor);
  output.shape[0] = kUnknown;
  const auto cut = [](Graph& graph, std::span<const TensorId> inputs) -> Tensors {
    const int64_t rows = graph.constant(inputs[1]).value().to_integers()[0];
    return {graph.add(slice_layer(graph.info(inputs[0]).shape.rank(), 0, 0, rows), {inputs[0]})};
  };
  return site.add(Deferred{site.op().type, {1}, {output.with_shape(output.shape)}, cut},
                  {tensor, count});
}

TensorId scalar(Site& site, double value, const TensorInfo& like) {
  return site.graph().add_constant(
      Tensor::of<double>({}, {value}).converted(like.type, like.quantization));
}

TensorId zeros(Site& site, const Integers& shape, const TensorInfo& like) {
  return site.add(Fill{shape}, {scalar(site, 0, like)});
}

TensorId counting(Site& site, int64_t count, DataType type) {
  return site.add(Range{count}, {scalar(site, 0, {.type = type}), scalar(site, 1, {.type = type})});
}

TensorId arithmetic(Site& site, BinaryOperation operation, TensorId a, TensorId b) {
  return site.add(ElementwiseBinary{operation}, {a, b});
}

TensorId arithmetic(Site& site, BinaryOperation operation, TensorId a, int64_t b) {
  return arithmetic(site, operation, a, scalar(site, static_cast<double>(b), site.info(a)));
}

TensorId compare(Site& site, ComparisonOperation operation, TensorId a, TensorId b) {
  return site.add(Comparison{operation}, {a, b});
}

}  // namespace lamina::tflite
