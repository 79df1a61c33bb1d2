#include "core/strings.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>

#include "lamina/enum.h"

namespace lamina {
namespace {

/// The length of the printable UTF-8 character that starts `text`, or 0 if there is none.
size_t printable_length(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text[0]);
  if (lead < 0x80) return lead >= 0x20 && lead != 0x7F ? 1 : 0;
  const auto length = static_cast<size_t>(std::countl_one(lead));
  if (length < 2 || length > 4 || length > text.size()) return 0;
  uint32_t code = lead & (0x7FU >> length);
  for (const char next : text.substr(1, length - 1)) {
    const auto byte = static_cast<unsigned char>(next);
    if ((byte & 0xC0U) != 0x80) return 0;
    code = (code << 6U) | (byte & 0x3FU);
  }
  // Below these a form is overlong, or in two bytes a terminal's control code.
  constexpr std::array<uint32_t, 5> kSmallest = {0, 0, 0xA0, 0x800, 0x10000};
  const bool surrogate = code >= 0xD800 && code <= 0xDFFF;
  return code >= kSmallest[length] && code <= 0x10FFFF && !surrogate ? length : 0;
}

}  // namespace

std::string printable(std::string_view text) {
  std::string shown;
  while (!text.empty()) {
    const size_t length = printable_length(text);
    if (length == 0) shown += fmt::format("\\x{:02x}", static_cast<unsigned char>(text[0]));
    shown += text.substr(0, length);
    text.remove_prefix(std::max<size_t>(length, 1));
  }
  return shown;
}

std::string quote(std::string_view name) {
  constexpr size_t kLongest = 400;
  return fmt::format("'{}{}'", printable(name.substr(0, kLongest)),
                     name.size() > kLongest ? "..." : "");
}

std::string join(std::span<const std::string> parts, std::string_view separator) {
  return fmt::format("{}", fmt::join(parts, separator));
}

std::string join_alternatives(std::span<const std::string> parts) {
  if (parts.size() < 2) return join(parts);
  return join(parts.first(parts.size() - 1)) + " or " + parts.back();
}

std::string to_string(std::span<const int64_t> values) {
  return fmt::format("[{}]", fmt::join(values, ", "));
}

std::vector<std::string_view> split_names(std::string_view comma_separated) {
  std::vector<std::string_view> names;
  for (size_t start = comma_separated.find_first_not_of(", "); start != std::string_view::npos;) {
    const size_t end = comma_separated.find_first_of(", ", start);
    names.push_back(comma_separated.substr(start, end - start));
    start = comma_separated.find_first_not_of(", ", end);
  }
  return names;
}

std::vector<std::string_view> EnumNames::values() const { return split_names(comma_separated); }

std::string_view EnumNames::name_of(size_t value) const {
  if (value >= count) return "?";
  // Rules ask for this each time that a layer is compiled, so it allocates nothing.
  std::string_view rest = comma_separated;
  for (; value > 0; --value) rest.remove_prefix(rest.find(',') + 1);
  rest.remove_prefix(rest.starts_with(' ') ? 1 : 0);
  return rest.substr(0, rest.find(','));
}

}  // namespace lamina
