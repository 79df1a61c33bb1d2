#include "values.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "boundary.h"
#include "lamina/layer_type.h"
#include "lamina/support.h"
#include "lamina/text.h"
#include "tensors.h"

namespace lamina::c {
namespace {

FieldValue held_by(const lamina_value& value) {
  switch (const int kind = number_of(value.kind)) {
    case LAMINA_VALUE_BOOL:
      return value.integer != 0;
    case LAMINA_VALUE_INTEGER:
      return value.integer;
    case LAMINA_VALUE_NUMBER:
      return value.number;
    case LAMINA_VALUE_TEXT:
      return required_text(value.text, "text");
    case LAMINA_VALUE_LIST: {
      const std::span list = required_array(value.list, value.count, "list");
      return std::vector(list.begin(), list.end());
    }
    case LAMINA_VALUE_TYPE:
      return type_from_c(value.integer);
    case LAMINA_VALUE_QUANTIZATION:
      return from_c(required(value.quantization, "quantization"));
    default:
      throw InvalidArgument(fmt::format("{} is not a lamina_value_kind", kind));
  }
}

template <class T>
SettingValue narrowed(const std::string& name, int64_t value) {
  if (std::in_range<T>(value)) return static_cast<T>(value);
  throw InvalidArgument(fmt::format("option {} is {}, which does not fit {}", quote(name), value,
                                    to_string(data_type_of<T>())));
}

}  // namespace

Layer with_field(const Layer& layer, const lamina_value& value) {
  const std::string name = required_text(value.name, "name");
  std::vector<std::string> known;
  for (const Field& field : layer.type().fields) {
    if (field.name == name) return field.with(layer, held_by(value));
    known.emplace_back(field.name);
  }
  throw InvalidArgument(fmt::format("{} has no field {}; it has {}", layer.type_name(), quote(name),
                                    known.empty() ? "none" : join(known)));
}

std::vector<Setting> options_of(const std::string& backend) {
  const std::vector<std::string> ids = backend_ids();
  if (std::ranges::find(ids, backend) == ids.end()) return {};
  return default_options(backend);
}

Setting to_setting(const std::string& backend, const lamina_value& value) {
  const std::string name = required_text(value.name, "name");
  const FieldValue held = held_by(value);
  if (const auto* truth = std::get_if<bool>(&held)) return {name, *truth};
  if (const auto* text = std::get_if<std::string>(&held)) return {name, *text};
  if (const auto* number = std::get_if<double>(&held)) return {name, static_cast<float>(*number)};
  const auto* integer = std::get_if<int64_t>(&held);
  if (integer == nullptr)
    throw InvalidArgument(fmt::format("option {} is not a bool, a number or text", quote(name)));
  const SettingValue like = get_capability(options_of(backend), name).value_or(SettingValue());
  if (std::holds_alternative<float>(like)) return {name, static_cast<float>(*integer)};
  if (std::holds_alternative<uint32_t>(like)) return {name, narrowed<uint32_t>(name, *integer)};
  return {name, narrowed<int32_t>(name, *integer)};
}

lamina_value to_c(const Setting& setting) {
  lamina_value value{};
  value.name = setting.name.c_str();
  std::visit(
      [&]<class T>(const T& held) {
        if constexpr (std::is_same_v<T, std::string>) {
          value.kind = LAMINA_VALUE_TEXT;
          value.text = held.c_str();
        } else if constexpr (std::is_same_v<T, float>) {
          value.kind = LAMINA_VALUE_NUMBER;
          value.number = held;
        } else {
          value.kind = std::is_same_v<T, bool> ? LAMINA_VALUE_BOOL : LAMINA_VALUE_INTEGER;
          value.integer = held;
        }
      },
      setting.value);
  return value;
}

}  // namespace lamina::c
