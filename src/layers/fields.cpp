#include "layers/fields.h"

#include <algorithm>

#include "core/checked.h"
#include "core/constant_keys.h"
#include "core/strings.h"

namespace lamina {
namespace {

using Kind = Field::Kind;
using Integers = std::vector<int64_t>;

template <class T>
const T& member(const Field& field, const Layer& layer) {
  const auto* descriptor = static_cast<const std::byte*>(layer.descriptor(layer.type()));
  return *reinterpret_cast<const T*>(descriptor + field.offset);
}

/// Sets one field of a layer that nobody else holds yet.
class Assignment {
 public:
  Assignment(const Field& field, const Layer& layer, const FieldValue& value)
      : field_(field), layer_(layer), value_(value) {}

  void apply() const {
    switch (field_.kind) {
      case Kind::Bool:
        return copy<bool>("true or false");
      case Kind::Int32:
        target<int32_t>() = narrowed(held<int64_t>("an integer"));
        return;
      case Kind::Int64:
        return copy<int64_t>("an integer");
      case Kind::Float:
        target<float>() = std::holds_alternative<int64_t>(value_)
                              ? static_cast<float>(std::get<int64_t>(value_))
                              : static_cast<float>(held<double>("a number"));
        return;
      case Kind::Int32Array:
        return set_array();
      case Kind::Int64List:
        return copy<Integers>("a list of integers");
      case Kind::String:
        return copy<std::string>("text");
      case Kind::Enum:
        return set_enumerator();
      case Kind::DataType:
        return copy<DataType>("a data type");
      case Kind::Quantization:
        return copy<Quantization>("a quantisation");
    }
  }

 private:
  [[noreturn]] void reject(std::string_view expected) const {
    throw InvalidArgument(fmt::format("{}.{} takes {}", layer_.type_name(), field_.name, expected));
  }

  template <class T>
  T& target() const {
    return const_cast<T&>(member<T>(field_, layer_));
  }

  template <class T>
  const T& held(std::string_view expected) const {
    if (!std::holds_alternative<T>(value_)) reject(expected);
    return std::get<T>(value_);
  }

  template <class T>
  void copy(std::string_view expected) const {
    target<T>() = held<T>(expected);
  }

  int32_t narrowed(int64_t value) const {
    if (!std::in_range<int32_t>(value)) reject(fmt::format("32-bit integers, not {}", value));
    return static_cast<int32_t>(value);
  }

  void set_array() const {
    const std::string expected = fmt::format("{} integers", field_.length);
    const auto& values = held<Integers>(expected);
    if (values.size() != field_.length) reject(expected);
    std::ranges::transform(values, &target<int32_t>(), [&](int64_t v) { return narrowed(v); });
  }

  void set_enumerator() const {
    const std::vector<std::string_view> names = field_.enumeration.values();
    const auto found = std::ranges::find(names, held<std::string>(field_.enumeration.type));
    if (found == names.end()) reject(fmt::format("one of {}", field_.enumeration.comma_separated));
    target<uint8_t>() = static_cast<uint8_t>(found - names.begin());
  }

  const Field& field_;
  const Layer& layer_;
  const FieldValue& value_;
};

}  // namespace

FieldValue Field::get(const Layer& layer) const {
  switch (kind) {
    case Kind::Bool:
      return member<bool>(*this, layer);
    case Kind::Int32:
      return int64_t{member<int32_t>(*this, layer)};
    case Kind::Int64:
      return member<int64_t>(*this, layer);
    case Kind::Float:
      return double{member<float>(*this, layer)};
    case Kind::Int32Array:
      return Integers(&member<int32_t>(*this, layer), &member<int32_t>(*this, layer) + length);
    case Kind::Int64List:
      return member<Integers>(*this, layer);
    case Kind::String:
      return member<std::string>(*this, layer);
    case Kind::Enum:
      return std::string(enumerator_of(*this, layer));
    case Kind::DataType:
      return member<DataType>(*this, layer);
    case Kind::Quantization:
      break;
  }
  return member<Quantization>(*this, layer);
}

Layer Field::with(const Layer& layer, const FieldValue& value) const {
  Layer changed = layer.type().make(&layer);
  Assignment(*this, changed, value).apply();
  return changed;
}

std::string_view enumerator_of(const Field& field, const Layer& layer) {
  return field.enumeration.name_of(member<uint8_t>(field, layer));
}

std::string field_text(const Field& field, const Layer& layer) {
  return std::visit(
      []<class T>(const T& value) {
        if constexpr (std::is_same_v<T, double>) {
          return fmt::format("{}", static_cast<float>(value));
        } else if constexpr (std::is_arithmetic_v<T>) {
          return fmt::format("{}", value);
        } else if constexpr (std::is_same_v<T, std::string>) {
          return printable(value);
        } else {
          return std::string(to_string(value));
        }
      },
      field.get(layer));
}

void append_key(std::string& key, const Layer& layer) {
  append_key(key, layer.type_name());
  for (const Field& field : layer.type().fields) {
    if (field.kind == Kind::Enum || field.kind == Kind::DataType) {
      append_key(key, member<uint8_t>(field, layer));
      continue;
    }
    std::visit(
        [&]<class T>(const T& value) {
          if constexpr (std::is_same_v<T, Integers>) {
            append_key(key, std::span(value));
          } else if constexpr (!std::is_same_v<T, DataType>) {
            append_key(key, value);
          }
        },
        field.get(layer));
  }
}

void check_enumerators(const Layer& layer) {
  for (const Field& field : layer.type().fields) {
    if (field.kind != Kind::Enum && field.kind != Kind::DataType) continue;
    const size_t count = field.kind == Kind::DataType ? static_cast<size_t>(DataType::UInt4) + 1
                                                      : field.enumeration.count;
    const uint8_t value = member<uint8_t>(field, layer);
    if (value >= count) invalid("{} has no value {}", field.name, value);
  }
}

std::string_view Layer::type_name() const { return type_->name; }

const void* Layer::descriptor(const LayerType& expected) const {
  if (type_ != &expected) {
    throw InvalidArgument(fmt::format("the layer is {}, not {}", type_->name, expected.name));
  }
  return descriptor_.get();
}

std::string to_string(const Layer& layer) {
  std::vector<std::string> fields;
  for (const Field& field : layer.type().fields) {
    fields.push_back(fmt::format("{}={}", field.name, field_text(field, layer)));
  }
  return fmt::format("{}{{{}}}", layer.type_name(), join(fields));
}

}  // namespace lamina
