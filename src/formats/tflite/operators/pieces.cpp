#include "tflite/operators/pieces.h"

#include <cmath>
#include <limits>

#include "core/checked.h"
#include "lamina/layers/conversion.h"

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

Value activated(Site& site, Value tensor) {
  const FusedActivation activation = fused_activation(site);
  if (activation == FusedActivation::None) return tensor;
  // The format defines it, but LiteRT leaves it out, so neither result can be called right.
  if (activation == FusedActivation::Tanh) refuse("its fused activation is TANH");
  const Activation clamp = activation_layer(activation);
  const float high =
      activation == FusedActivation::Relu ? std::numeric_limits<float>::infinity() : clamp.b;
  const TensorInfo info = tensor.info();
  if (info.is_quantized() && !can_leave(info, clamp.a, high)) return tensor;
  return add_layer(clamp, {tensor});
}

Value as_output(Site& site, Value tensor, size_t slot) {
  const TensorInfo& found = site.graph().info(tensor.id());
  const TensorInfo& declared = site.output(slot);
  if (!found.shape.is_ranked()) return tensor;
  if (found.type != declared.type) {
    refuse("output {} is {} instead of {}", slot, to_string(declared.type), to_string(found.type));
  }
  if (found.quantization == declared.quantization) return tensor;
  return add_layer(Bitcast{declared.type, declared.quantization}, {tensor});
}

Value stored_input(Site& site, size_t slot) {
  // Scales along an axis would not fit the input, and a wrong type is reported where it is used.
  const TensorInfo& output = site.output();
  const bool fits = site.info(slot).type == output.type && !output.quantization.is_per_axis();
  return fits ? as_output(site, site.in(slot)) : site.in(slot);
}

Value hybrid_weights(Value weights) {
  // The first converters stored symmetric int8 weights under the type uint8.
  const TensorInfo info = weights.info();
  if (info.type != DataType::UInt8 || !info.is_quantized() || info.quantization.zero_point() != 0) {
    return weights;
  }
  return add_layer(Bitcast{DataType::Int8, info.quantization}, {weights});
}

Value weight(Site& site, size_t slot, size_t data_slot) {
  const Value tensor = site.optional(slot);
  if (!tensor.is_present()) return tensor;
  const DataType type = site.in(data_slot).type();
  const TensorInfo info = tensor.info();
  if (!is_float(type) || info.type == type) return tensor;
  if (!info.is_quantized() && info.type != DataType::Float16) return tensor;
  return add_layer(Dequantize{type}, {hybrid_weights(tensor)});
}

bool gains_from_quantizing(int64_t terms, int64_t outputs) {
  constexpr int64_t kFewestTerms = 64;
  constexpr int64_t kFewestOutputs = 16;
  // Longer sums might not fit in 32 bits.
  constexpr int64_t kMostTerms = int64_t{1} << 15;
  return terms >= kFewestTerms && terms <= kMostTerms && outputs >= kFewestOutputs;
}

std::optional<Codes> packed_codes(Site& site, size_t slot) {
  site.in(slot);
  const auto found = site.op().codes.find(slot);
  if (found == site.op().codes.end()) return std::nullopt;
  return found->second.in(site.graph());
}

Padding padding(Site& site) {
  const int32_t code = site.option("padding");
  if (code != 0 && code != 1) refuse("its padding is {}", code);
  return code == 0 ? Padding::Same : Padding::Explicit;
}

Value as_rows(Value tensor, int64_t length) {
  return tensor.rank() == 2 && tensor.extent(1) == length ? tensor : reshape(tensor, {-1, length});
}

}  // namespace lamina::tflite
