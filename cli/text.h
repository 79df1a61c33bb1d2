#pragma once

// Words and numbers for people.

#include <cstddef>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "lamina/text.h"
#include "lamina/units.h"

namespace lamina::cli {

/// Every piece between separators, empty ones included.
std::vector<std::string> split(std::string_view text, char separator);
/// Without the spaces and tabs at either end.
std::string trim(std::string_view text);

}  // namespace lamina::cli
