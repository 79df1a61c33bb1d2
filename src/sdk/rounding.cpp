#include "lamina/backend/rounding.h"

#include <algorithm>

#include "core/checked.h"
#include "core/strings.h"
#include "lamina/layer_type.h"
#include "lamina/layers/conversion.h"
#include "lamina/layers/matrix.h"
#include "lamina/layers/movement.h"
#include "lamina/layers/pooling.h"
#include "numerics/fixed_point.h"

namespace lamina {
namespace {

/// Whether each result is one of the stored inputs or padding, at most with another zero point.
bool only_picks(const Operation& operation) {
  const Layer& layer = operation.layer();
  if (layer.is<Quantize>())
    return std::ranges::equal(operation.input(0).quantization.scales(),
                              operation.output().quantization.scales());
  const auto* pool = layer.get_if<Pooling2d>();
  const bool picks = layer.is<Concat>() || layer.is<Stack>() || layer.is<Pad>() ||
                     (pool != nullptr && pool->function == PoolingFunction::Max);
  return layer.type().only_moves ||
         (picks && std::ranges::all_of(operation.inputs(), [&](const auto& input) {
            return !input || !input->quantization ||
                   input->quantization == operation.output().quantization;
          }));
}

bool sums_bytes(const Operation& operation) {
  const Layer& layer = operation.layer();
  const auto* product = layer.get_if<BatchMatMul>();
  const bool is_product = product != nullptr ? !product->adjoint_a && !product->adjoint_b
                                             : layer.type().channel_axes != nullptr;
  return is_product && is_8_bit(operation.input(0).type);
}

}  // namespace

Rounding rounding_of(std::span<const Setting> settings) {
  const std::optional<SettingValue> value = get_capability(settings, "Rounding");
  if (!value) return Rounding::Lamina;
  const std::vector<std::string_view> names = enum_names(Rounding{}).values();
  const auto found = std::ranges::find(names, to_string(*value));
  if (found == names.end()) {
    throw InvalidArgument(
        fmt::format("Rounding is {}; it must be {}", quote(to_string(*value)),
                    join_alternatives(std::vector<std::string>(names.begin(), names.end()))));
  }
  return static_cast<Rounding>(found - names.begin());
}

bool may_be_a_step_off(Rounding rule, const Operation& operation) {
  return rule != Rounding::Lamina &&
         std::ranges::any_of(operation.outputs(), &TensorInfo::is_quantized) &&
         !only_picks(operation) && (rule == Rounding::WithinOneStep || !sums_bytes(operation));
}

FixedPointScale FixedPointScale::of(double factor) {
  const auto [multiplier, shift] = fixed_point::Multiplier::of(factor);
  return {multiplier, shift};
}

int32_t FixedPointScale::once(int32_t sum) const {
  // With a larger factor, any sum but zero saturates all the same.
  const int bits = std::max(31 - shift, 1);
  const int64_t product = int64_t{sum} * multiplier;
  return fixed_point::saturate<int32_t>((product + (int64_t{1} << (bits - 1))) >> bits);
}

int32_t FixedPointScale::twice(int32_t sum) const {
  return fixed_point::Multiplier{multiplier, shift}(sum);
}

}  // namespace lamina
