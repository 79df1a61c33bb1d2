#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "lamina/text.h"

namespace lamina {

/// "a, b or c".
std::string join_alternatives(std::span<const std::string> parts);
/// "[1, 2, 3]".
std::string to_string(std::span<const int64_t> values);

/// The names in "a, b, c".
std::vector<std::string_view> split_names(std::string_view comma_separated);

}  // namespace lamina
