#pragma once

// A file as a tree of numbered fields, so that one mutator serves every structured format.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace lamina::fuzz {

struct Field;
/// A list is several fields with one number, as in protobuf.
using Fields = std::vector<Field>;

struct Field {
  uint32_t number;
  std::variant<int64_t, float, std::string, Fields> value;
};

/// The values of type `T` under a number. They are const if `fields` is.
template <class T, class Tree>
auto find_all(Tree& fields, auto number) {
  std::vector<decltype(std::get_if<T>(&fields[0].value))> found;
  for (auto& field : fields) {
    auto* value = std::get_if<T>(&field.value);
    if (value != nullptr && field.number == static_cast<uint32_t>(number)) found.push_back(value);
  }
  return found;
}

/// The numbers or strings of type `Stored` under a number, converted to `T`.
template <class T, class Stored = int64_t>
std::vector<T> list_of(const Fields& fields, auto number) {
  std::vector<T> values;
  for (const Stored* value : find_all<Stored>(fields, number)) {
    values.push_back(static_cast<T>(*value));
  }
  return values;
}

/// The last of those, or zero.
template <class T, class Stored = int64_t>
T value_of(const Fields& fields, auto number) {
  const std::vector<T> values = list_of<T, Stored>(fields, number);
  return values.empty() ? T() : values.back();
}

// Each structured fuzzer defines these three for its format.

/// Nothing if the bytes are not well formed.
std::optional<Fields> decode(std::string_view bytes);
std::string encode(const Fields& file);
/// Makes the constants' data fit their shapes again, or few mutants would get past the reader.
void repair(Fields& file);

/// For `repair`: repeats or cuts `data` to fit, unless the tensor is large or invalid.
void fit_data(std::string& data, const std::vector<int64_t>& extents, int64_t element_bits);

}  // namespace lamina::fuzz
