#include "layers/operands.h"

#include <algorithm>

#include "core/errors.h"
#include "core/strings.h"
#include "layers/fields.h"

namespace lamina {
namespace {

bool is_variadic(std::span<const Slot> slots) {
  return !slots.empty() && slots.back().arity == Slot::Arity::Variadic;
}

void check_slots(const LayerType& type, const Operands& operands) {
  if (operands.size() > type.inputs.size() && !is_variadic(type.inputs)) {
    invalid("it has {} inputs, but takes at most {}", operands.size(), type.inputs.size());
  }
  for (size_t slot = 0; slot < type.inputs.size(); ++slot) {
    if (type.inputs[slot].arity == Slot::Arity::Required && !operands.has(slot)) {
      invalid("{} is missing", operands.name(slot));
    }
  }
}

}  // namespace

const TensorInfo& Operands::operator[](size_t slot) const {
  if (slot < inputs_.size()) {
    if (const std::optional<TensorInfo>& info = inputs_[slot]) return *info;
  }
  invalid("{} is missing", name(slot));
}

std::string Operands::name(size_t slot) const {
  if (slot >= type_.inputs.size() || type_.inputs[slot].arity == Slot::Arity::Variadic ||
      type_.inputs[slot].name == "input") {
    return fmt::format("input {}", slot);
  }
  return fmt::format("input {} ({})", slot, type_.inputs[slot].name);
}

Quantization Operands::asked_quantization(size_t output) const {
  return output < output_quantization_.size() ? output_quantization_[output] : Quantization{};
}

TensorInfo Operands::computed(const Shape& shape, size_t like, size_t output) const {
  require_per_tensor(like);
  TensorInfo info = (*this)[like].with_shape(shape);
  const Quantization asked = asked_quantization(output);
  if (asked.is_per_axis()) invalid("output {} cannot have {}", output, to_string(asked));
  if (info.quantization && asked) info.quantization = asked;
  return info;
}

TensorInfo Operands::moved(const Shape& shape, size_t like) const {
  require_per_tensor(like);
  return (*this)[like].with_shape(shape);
}

void Operands::require(bool holds, size_t slot, std::string_view expected) const {
  if (!holds) invalid("{} is {}; {} is expected", name(slot), to_string((*this)[slot]), expected);
}

void Operands::require_rank(size_t slot, size_t rank) const {
  if (has(slot) && (*this)[slot].shape.rank() != rank) {
    require(false, slot, fmt::format("rank {}", rank));
  }
}

void Operands::require_rank_at_least(size_t slot, size_t rank) const {
  if (has(slot) && (*this)[slot].shape.rank() < rank) {
    require(false, slot, fmt::format("rank {} or more", rank));
  }
}

void Operands::require_shape(size_t slot, const Shape& shape) const {
  if (has(slot) && !(*this)[slot].shape.is_compatible_with(shape)) {
    require(false, slot, "shape " + to_string(shape));
  }
}

void Operands::require_one_element(size_t slot) const {
  if (!has(slot)) return;
  const auto may_be_one = [](int64_t extent) { return extent == 1 || extent == kUnknown; };
  require(std::ranges::all_of((*this)[slot].shape, may_be_one), slot, "one element");
}

void Operands::require_type(size_t slot, std::initializer_list<DataType> types) const {
  if (!has(slot) || std::ranges::find(types, (*this)[slot].type) != types.end()) return;
  std::vector<std::string> names;
  for (const DataType type : types) names.emplace_back(to_string(type));
  require(false, slot, join_alternatives(names));
}

void Operands::require_float(size_t slot) const {
  require(!has(slot) || is_float((*this)[slot].type), slot, "a float type");
}

void Operands::require_real(size_t slot) const {
  require(!has(slot) || is_float((*this)[slot].type) || (*this)[slot].is_quantized(), slot,
          "a float or quantised type");
}

void Operands::require_per_tensor(size_t slot) const {
  require(!has(slot) || !(*this)[slot].quantization.is_per_axis(), slot, "at most one scale");
}

void Operands::require_same_type(size_t slot, size_t like) const {
  if (!has(slot)) return;
  const TensorInfo& found = (*this)[slot];
  const TensorInfo& wanted = (*this)[like];
  if (found.type != wanted.type || found.is_quantized() != wanted.is_quantized()) {
    require(false, slot,
            fmt::format("{}{}, like input {},", wanted.is_quantized() ? "quantised " : "",
                        to_string(wanted.type), like));
  }
}

Outputs infer_outputs(const Layer& layer, const InputInfos& inputs,
                      std::span<const Quantization> output_quantization) {
  const LayerType& type = layer.type();
  const Operands operands(type, inputs, output_quantization);
  check_slots(type, operands);
  check_enumerators(layer);
  for (size_t slot = 0; slot < inputs.size() && !type.takes_unranked; ++slot) {
    operands.require(!operands.has(slot) || operands[slot].shape.is_ranked(), slot, "a known rank");
  }
  for (size_t slot = 0; slot < inputs.size() && !type.takes_4_bit; ++slot) {
    operands.require(!inputs[slot] || !is_4_bit(inputs[slot]->type), slot, "a type of whole bytes");
  }
  Outputs outputs = type.infer(layer, operands);
  if (output_quantization.size() > outputs.size()) {
    invalid("it has {} outputs, but {} quantisations", outputs.size(), output_quantization.size());
  }
  for (size_t slot = 0; slot < outputs.size(); ++slot) {
    TensorInfo& output = outputs[slot];
    output.constant = false;
    output.validate();
    if (is_4_bit(output.type) && !type.takes_4_bit) invalid("it cannot give {}", to_string(output));
    const Quantization asked = operands.asked_quantization(slot);
    if (asked && asked != output.quantization) {
      invalid("output {} is {}, so it cannot have {}", slot, to_string(output), to_string(asked));
    }
  }
  return outputs;
}

Outputs postponed_outputs(const Layer& layer, const InputInfos& inputs,
                          std::span<const Quantization> output_quantization) {
  const LayerType& type = layer.type();
  const Operands operands(type, inputs, output_quantization);
  check_slots(type, operands);
  Outputs outputs(type.output_count != nullptr ? type.output_count(layer) : type.outputs.size());
  for (size_t slot = 0; slot < outputs.size(); ++slot) {
    outputs[slot] = {Shape::unranked(), operands[0].type, operands.asked_quantization(slot)};
  }
  return outputs;
}

}  // namespace lamina
