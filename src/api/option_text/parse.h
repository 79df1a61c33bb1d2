#pragma once

// Values from the text that a user typed. Each `parse_` function throws InvalidArgument, saying
// what it found and what it takes.

#include <charconv>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "lamina/settings.h"

namespace lamina {

/// Nothing unless all of the text is one number of this type.
template <class T>
std::optional<T> read_number(std::string_view text) {
  T value{};
  const char* const last = text.data() + text.size();
  const auto [end, error] = std::from_chars(text.data(), last, value);
  return error == std::errc() && end == last ? std::optional(value) : std::nullopt;
}

/// Throws InvalidArgument: "found 'x', expected a number".
[[noreturn]] void refuse_text(std::string_view text, std::string_view expected);

int64_t parse_integer(std::string_view text, int64_t least, int64_t most);
/// A finite number.
double parse_number(std::string_view text);
/// "true", "True" or "1", and their opposites.
bool parse_switch(std::string_view text);
/// The id of a registered backend.
std::string parse_backend(std::string_view text);
/// Such ids, with commas and any blanks between them.
std::vector<std::string> parse_backends(std::string_view text);
/// Typed as the backend's option of that name is.
Setting parse_setting(std::string_view backend, std::string_view name, std::string_view text);

}  // namespace lamina
