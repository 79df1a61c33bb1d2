#include "cpu/workloads/registrar.h"

#include <string>
#include <utility>

#include "cpu/kernels.h"
#include "layers/extents.h"

namespace lamina::cpu {

void add_other_kernels(KernelTable& table, InstructionSet set) {
  const Registrar registrar(table, set);
  add_elementwise_kernels(registrar);
  add_pooling_kernels(registrar);
  add_reduction_kernels(registrar);
  add_scan_kernels(registrar);
  add_softmax_kernels(registrar);
  add_normalization_kernels(registrar);
  add_local_response_kernels(registrar);
  add_resize_kernels(registrar);
  add_resample_kernels(registrar);
  add_sampling_kernels(registrar);
  add_signal_kernels(registrar);
  add_unpooling_kernels(registrar);
  add_col2im_kernels(registrar);
  add_movement_kernels(registrar);
  add_gather_kernels(registrar);
  add_determinant_kernels(registrar);
  add_scatter_kernels(registrar);
  add_creation_kernels(registrar);
  add_non_zero_kernels(registrar);
  add_sorting_kernels(registrar);
  add_attention_kernels(registrar);
  add_rotary_kernels(registrar);
  add_random_kernels(registrar);
  add_join_kernels(registrar);
  add_compression_kernels(registrar);
  add_lstm_kernels(registrar);
  add_detection_kernels(registrar);
  add_suppression_kernels(registrar);
  add_recurrent_kernels(registrar);
  add_linear_attention_kernels(registrar);
}

void Registrar::add(const LayerType& layer, const char* name, Make make,
                    std::vector<Rule> rules) const {
  table_.add({&layer, name, std::move(rules),
              [make, set = set_](KernelContext& context) { return make(context, set); }});
}

void Registrar::add_float(const LayerType& layer, const char* name, Make make,
                          std::vector<Rule> rules) const {
  rules.insert(rules.begin(), type_in(input(0), {DataType::Float32}));
  add(layer, (std::string(name) + " float32").c_str(), make, std::move(rules));
}

void Registrar::add_bytes(const LayerType& layer, const char* name, Make make,
                          std::vector<Rule> rules) const {
  rules.insert(rules.begin(),
               {is_8_bit(input(0)), is_quantized(input(0)), is_per_tensor(input(0))});
  add(layer, (std::string(name) + " 8-bit").c_str(), make, std::move(rules));
}

Rule is_8_bit(SlotRef slot) { return type_in(slot, {DataType::Int8, DataType::UInt8}); }

std::vector<Rule> on_16_bit_codes(std::vector<Rule> others) {
  others.insert(others.begin(), {type_in(input(0), {DataType::Int16, DataType::UInt16}),
                                 is_quantized(input(0)), is_per_tensor(input(0))});
  return others;
}

Rule is_channels_last() { return field_in("layout", {"ChannelsLast"}); }

Rule keeps_quantization(size_t first_slot) {
  return [first_slot](const Operation& operation) -> std::optional<Refusal> {
    const Quantization& wanted = operation.output().quantization;
    for (size_t slot = first_slot; operation.has_input(slot); ++slot) {
      const Quantization& found = operation.input(slot).quantization;
      if (found == wanted) continue;
      return Refusal{"requantization",
                     input(slot).name(),
                     "quantised with " + to_string(found),
                     {"the output's " + to_string(wanted)}};
    }
    return std::nullopt;
  };
}

Rule covers_at_most(const char* field, int64_t (*count)(const Operation&), int64_t limit) {
  return [=](const Operation& operation) -> std::optional<Refusal> {
    const int64_t found = count(operation);
    if (found != kUnknown && found <= limit) return std::nullopt;
    return Refusal{
        "extent",
        field,
        (found == kUnknown ? "an unknown number of" : std::to_string(found)) + " elements",
        {"a known number up to " + std::to_string(limit)}};
  };
}

CodeFormat code_format(const TensorInfo& info) {
  const int32_t top_bit = size_of(info.type) == 2 ? 0x8000 : 0x80;
  const int32_t flip = info.type == DataType::Int8 || info.type == DataType::Int16 ? top_bit : 0;
  const int32_t zero_point = info.quantization.zero_point();
  const auto low = static_cast<float>(-flip - zero_point);
  return {flip, zero_point, low, low + static_cast<float>(2 * top_bit - 1)};
}

AxisExtents AxisExtents::of(const Shape& shape, size_t first, size_t last) {
  return {static_cast<size_t>(shape.elements(0, first)),
          static_cast<size_t>(shape.elements(first, last)),
          static_cast<size_t>(shape.elements(last, shape.rank()))};
}

AxisExtents AxisExtents::along(const Shape& shape, int64_t axis) {
  const size_t first = resolve_axis(axis, shape.rank());
  return of(shape, first, first + 1);
}

}  // namespace lamina::cpu
