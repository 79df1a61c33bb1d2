#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

#include "lamina/export.h"

/// Declares an enumeration that knows its own names, for messages and for the Python module.
#define LAMINA_ENUM(Name, ...)               \
  enum class Name : uint8_t { __VA_ARGS__ }; \
  constexpr ::lamina::EnumNames enum_names(Name) { return {#Name, #__VA_ARGS__}; }

namespace lamina {

struct LAMINA_API EnumNames {
  std::string_view type;
  std::string_view comma_separated;
  size_t count = count_names(comma_separated);

  /// The enumerators, in order of value.
  std::vector<std::string_view> values() const;
  std::string_view name_of(size_t value) const;

  static constexpr size_t count_names(std::string_view names) {
    size_t found = 1;
    for (const char letter : names) found += letter == ',' ? 1 : 0;
    return found;
  }
};

template <class E>
concept NamedEnum = requires(E value) { enum_names(value); };

template <NamedEnum E>
std::string_view to_string(E value) {
  return enum_names(value).name_of(static_cast<size_t>(value));
}

}  // namespace lamina
