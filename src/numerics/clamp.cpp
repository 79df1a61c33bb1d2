#include "numerics/clamp.h"

#include "lamina/backend/quantized.h"
#include "lamina/layers/conversion.h"
#include "lamina/layers/elementwise.h"

namespace lamina {
namespace {

std::optional<Bounds> clamp_in_table(const Operation& operation) {
  const DataType type = operation.output().type;
  if (!has_lookup_table(operation) || operation.input(0).type != type) return std::nullopt;
  const std::array<uint8_t, 256> table = lookup_table(operation);
  const auto result = [&](int64_t stored) -> float {
    const uint8_t byte = table[static_cast<uint8_t>(stored)];
    return type == DataType::Int8 ? static_cast<int8_t>(byte) : byte;
  };
  const IntegerRange range = range_of(type);
  const Bounds bounds{result(range.min), result(range.max)};
  for (int64_t stored = range.min; stored <= range.max; ++stored) {
    if (result(stored) != bounds(static_cast<float>(stored))) return std::nullopt;
  }
  return bounds;
}

std::optional<Bounds> clamp_of_values(const Layer& given) {
  const auto* layer = given.get_if<Activation>();
  if (layer == nullptr) return std::nullopt;
  if (layer->function == ActivationFunction::Relu) return Bounds{.low = 0};
  if (layer->function != ActivationFunction::Clamp) return std::nullopt;
  return Bounds{std::min(layer->a, layer->b), layer->b};
}

std::optional<Bounds> clamp_of_words(const Operation& operation) {
  const TensorInfo& output = operation.output();
  const std::optional<Bounds> bounds = clamp_of_values(operation.layer());
  if (!bounds || !have_same_codes(operation.input(0), output)) return std::nullopt;
  const auto stored = [&](float value) {
    return static_cast<float>(Store::of(output)(value / output.quantization.scale()));
  };
  return Bounds{stored(bounds->low), stored(bounds->high)};
}

}  // namespace

bool have_same_codes(const TensorInfo& a, const TensorInfo& b) {
  const float scale = a.quantization.scale();
  return a.quantization == b.quantization && std::isnormal(scale) && std::isfinite(scale * 0x1p16F);
}

bool has_lookup_table(const Operation& operation) {
  const auto is_quantized_byte = [](const TensorInfo& info) {
    return is_8_bit(info.type) && info.is_quantized() && !info.quantization.is_per_axis();
  };
  const Layer& layer = operation.layer();
  const bool is_unary = layer.is<Activation>() || layer.is<ElementwiseUnary>() ||
                        layer.is<Floor>() || layer.is<Quantize>();
  return is_unary && is_quantized_byte(operation.input(0)) && is_quantized_byte(operation.output());
}

std::optional<Bounds> clamp_of(const Operation& operation) {
  if (operation.outputs().size() != 1) return std::nullopt;
  const TensorInfo& output = operation.output();
  if (!output.is_quantized()) return clamp_of_values(operation.layer());
  return size_of(output.type) == 2 ? clamp_of_words(operation) : clamp_in_table(operation);
}

}  // namespace lamina
