#pragma once

#include <span>
#include <string>
#include <string_view>

#include "lamina/export.h"

namespace lamina {

/// Text from a model or a user, made safe to show: control characters and bytes that are not UTF-8
/// become `\xNN`.
LAMINA_API std::string printable(std::string_view text);

/// A name from a model or a user, as messages show it: printable, in quotes, cut if very long.
LAMINA_API std::string quote(std::string_view name);

LAMINA_API std::string join(std::span<const std::string> parts, std::string_view separator = ", ");

/// The library's version: "0.1.0".
LAMINA_API std::string_view version();

}  // namespace lamina
