#include "lamina/backend/rules.h"

#include <algorithm>

#include "core/checked.h"
#include "core/strings.h"
#include "lamina/layers/structural.h"
#include "layers/fields.h"

namespace lamina {
namespace {

using Verdict = std::optional<Refusal>;

/// A rule about one tensor: `holds` decides, and `found` describes a tensor that fails.
Rule tensor_rule(const char* rule, SlotRef slot, std::function<bool(const TensorInfo&)> holds,
                 std::string (*found)(const TensorInfo&), std::vector<std::string> accepted) {
  return [rule, slot, found, holds = std::move(holds),
          accepted = std::move(accepted)](const Operation& operation) -> Verdict {
    const TensorInfo* info = slot.find(operation);
    if (info == nullptr || holds(*info)) return std::nullopt;
    return Refusal{rule, slot.name(), found(*info), accepted};
  };
}

std::string type_text(const TensorInfo& info) { return std::string(to_string(info.type)); }

std::string rank_text(const TensorInfo& info) { return fmt::format("rank {}", info.shape.rank()); }

std::string quantization_text(const TensorInfo& info) {
  if (!info.quantization) return "plain " + type_text(info);
  return info.quantization.is_per_axis() ? "quantised per axis" : "quantised " + type_text(info);
}

}  // namespace

const TensorInfo* SlotRef::find(const Operation& operation) const {
  if (is_output) return index < operation.outputs().size() ? &operation.output(index) : nullptr;
  return operation.has_input(index) ? &operation.input(index) : nullptr;
}

std::string SlotRef::name() const {
  return fmt::format("{} {}", is_output ? "output" : "input", index);
}

Rule type_in(SlotRef slot, std::vector<DataType> types) {
  std::vector<std::string> names;
  names.reserve(types.size());
  for (const DataType type : types) names.emplace_back(to_string(type));
  const auto holds = [types = std::move(types)](const TensorInfo& info) {
    return std::ranges::find(types, info.type) != types.end();
  };
  return tensor_rule("type", slot, holds, type_text, std::move(names));
}

Rule same_type(SlotRef slot, SlotRef other) {
  return [slot, other](const Operation& operation) -> Verdict {
    const TensorInfo* wanted = slot.find(operation);
    const TensorInfo* found = other.find(operation);
    if (wanted == nullptr || found == nullptr || wanted->type == found->type) return std::nullopt;
    return Refusal{"type", other.name(), type_text(*found), {type_text(*wanted)}};
  };
}

Rule rank_is(SlotRef slot, size_t rank) {
  return tensor_rule("rank", slot,
                     [rank](const TensorInfo& info) { return info.shape.rank() == rank; },
                     rank_text, {fmt::format("rank {}", rank)});
}

Rule rank_at_most(SlotRef slot, size_t rank) {
  return tensor_rule("rank", slot,
                     [rank](const TensorInfo& info) { return info.shape.rank() <= rank; },
                     rank_text, {fmt::format("up to rank {}", rank)});
}

Rule is_constant(SlotRef slot) {
  return tensor_rule("constant", slot, &TensorInfo::constant,
                     [](const TensorInfo&) { return std::string("a run-time tensor"); },
                     {"a constant"});
}

Rule is_quantized(SlotRef slot) {
  return tensor_rule("quantization", slot, &TensorInfo::is_quantized, quantization_text,
                     {"a quantised tensor"});
}

Rule is_not_quantized(SlotRef slot) {
  return tensor_rule("quantization", slot, std::not_fn(&TensorInfo::is_quantized),
                     quantization_text, {"a tensor that is not quantised"});
}

Rule is_per_tensor(SlotRef slot) {
  return tensor_rule("per-axis", slot,
                     [](const TensorInfo& info) { return !info.quantization.is_per_axis(); },
                     quantization_text, {"one scale for the tensor"});
}

Rule is_symmetric(SlotRef slot) {
  static constexpr auto kOffset = [](const TensorInfo& info) {
    for (const int32_t zero_point : info.quantization.zero_points()) {
      if (zero_point != 0) return zero_point;
    }
    return 0;
  };
  return tensor_rule(
      "zero point", slot, [](const TensorInfo& info) { return kOffset(info) == 0; },
      [](const TensorInfo& info) {
        return fmt::format("quantised with zero point {}", kOffset(info));
      },
      {"zero point 0"});
}

Rule extent_at_most(SlotRef slot, int axis, int64_t limit) {
  const auto holds = [axis, limit](const TensorInfo& info) {
    const auto index = static_cast<size_t>(axis) + (axis < 0 ? info.shape.rank() : 0);
    if (index >= info.shape.rank()) return true;
    return info.shape[index] != kUnknown && info.shape[index] <= limit;
  };
  return tensor_rule("extent", slot, holds,
                     [](const TensorInfo& info) { return "of shape " + to_string(info.shape); },
                     {fmt::format("a known extent of at most {} along axis {}", limit, axis)});
}

Rule field_in(std::string field, std::vector<std::string> values) {
  return [name = std::move(field),
          values = std::move(values)](const Operation& operation) -> Verdict {
    const LayerType& type = operation.layer().type();
    const auto field = std::ranges::find(type.fields, name, &Field::name);
    if (field == type.fields.end()) {
      throw BackendError(fmt::format("a rule reads {}.{}, which does not exist", type.name, name));
    }
    if (field->kind == Field::Kind::Enum &&
        std::ranges::find(values, enumerator_of(*field, operation.layer())) != values.end())
      return std::nullopt;
    std::string found = field_text(*field, operation.layer());
    if (std::ranges::find(values, found) != values.end()) return std::nullopt;
    return Refusal{"field", name, std::move(found), values};
  };
}

Rule stands_in_for(std::string name) {
  return [name = std::move(name)](const Operation& operation) -> Verdict {
    const std::string& found = operation.as<StandIn>().name;
    if (found == name) return std::nullopt;
    return Refusal{"operator", "the operator", printable(found), {name}};
  };
}

}  // namespace lamina
