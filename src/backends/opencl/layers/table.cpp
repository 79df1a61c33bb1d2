#include "opencl/layers/table.h"

#include <fmt/core.h>

#include <algorithm>

#include "lamina/error.h"
#include "lamina/layer_type.h"

namespace lamina::opencl {
namespace {

using Verdict = std::optional<Refusal>;

/// An empty tensor's other extents count, since they reach the kernels too.
bool has_at_most(const Shape& shape, int64_t most_elements) {
  if (!shape.is_static()) return false;
  int64_t elements = 1;
  for (const int64_t extent : shape) elements *= std::max<int64_t>(extent, 1);
  return elements <= most_elements;
}

Rule fits_device(int64_t most_elements) {
  return [most_elements](const Operation& operation) -> Verdict {
    const size_t inputs = operation.inputs().size();
    for (size_t index = 0; index < inputs + operation.outputs().size(); ++index) {
      const SlotRef slot = index < inputs ? input(index) : output(index - inputs);
      const TensorInfo* info = slot.find(operation);
      if (info == nullptr || has_at_most(info->shape, most_elements)) continue;
      return Refusal{"size",
                     slot.name(),
                     "of shape " + to_string(info->shape),
                     {fmt::format("a known shape of at most {} elements", most_elements)}};
    }
    return std::nullopt;
  };
}

Rule has_element_type(SlotRef slot) {
  return type_in(slot, {DataType::Float32, DataType::Float16, DataType::Int8, DataType::UInt8});
}

}  // namespace

LayerTable::LayerTable(int64_t most_elements) : most_elements_(most_elements) {
  add_attention_layers(*this);
  add_compressed_layers(*this);
  add_elementwise_layers(*this);
  add_filter_layers(*this);
  add_movement_layers(*this);
  add_reduction_layers(*this);
  add_resampling_layers(*this);
}

void LayerTable::add(const LayerType& layer, std::vector<Rule> rules, Lower lower) {
  rules.push_back(fits_device(most_elements_));
  const auto make = [](KernelContext&) -> std::unique_ptr<Workload> {
    throw BackendError("GpuAcc compiles regions, not single layers");
  };
  kernels_.add({&layer, "opencl", std::move(rules), make});
  lowerings_[&layer] = lower;
}

void LayerTable::lower(Builder& builder) const {
  const std::vector<TensorInfo>& outputs = builder.operation().outputs();
  if (std::ranges::none_of(outputs, &TensorInfo::elements)) return;
  lowerings_.at (&builder.operation().layer().type())(builder);
}

std::vector<Rule> takes_reals(SlotRef slot) {
  const auto bytes_are_quantized = [slot](const Operation& operation) -> Verdict {
    return is_8_bit(slot.find(operation)->type) ? is_quantized(slot)(operation) : std::nullopt;
  };
  return {has_element_type(slot), bytes_are_quantized, is_per_tensor(slot)};
}

std::vector<Rule> takes_elements() { return {has_element_type(input(0))}; }

std::vector<Rule> takes_floats() {
  return {type_in(input(0), {DataType::Float32, DataType::Float16})};
}

Rule for_floats(Rule rule) {
  return [rule = std::move(rule)](const Operation& operation) -> Verdict {
    return operation.input(0).is_quantized() ? std::nullopt : rule(operation);
  };
}

Rule channels_last() { return field_in("layout", {"ChannelsLast"}); }

Rule window_fits(std::array<WindowAxis, 2> (*axes_of)(const Operation&)) {
  static constexpr int64_t kMostCells = int64_t{1} << 30;
  return [axes_of](const Operation& operation) -> Verdict {
    if (!operation.is_static()) return std::nullopt;  // The rule on sizes refuses that.
    for (const WindowAxis& axis : axes_of(operation)) {
      const int64_t cells = std::max(axis.input, axis.output) + std::abs(axis.pad_before) +
                            std::abs(axis.pad_after) + axis.stride + (axis.size * axis.dilation);
      if (cells <= kMostCells) continue;
      return Refusal{"window",
                     "an axis with its padding, stride and window",
                     fmt::format("{} cells long", cells),
                     {fmt::format("up to {}", kMostCells)}};
    }
    return std::nullopt;
  };
}

std::vector<Rule> operator+(std::vector<Rule> rules, const std::vector<Rule>& more) {
  rules.insert(rules.end(), more.begin(), more.end());
  return rules;
}

Axis axis_of(const WindowAxis& axis) {
  const auto narrow = [](int64_t value) { return static_cast<int>(value); };
  return {narrow(axis.input),    narrow(axis.output),   narrow(axis.size),
          narrow(axis.stride),   narrow(axis.dilation), narrow(axis.pad_before),
          narrow(axis.pad_after)};
}

}  // namespace lamina::opencl
