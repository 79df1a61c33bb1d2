#pragma once

#include <fmt/core.h>

#include <cstddef>
#include <string_view>

#include "lamina/error.h"
#include "lamina/options.h"

namespace lamina::cli {

/// The library's limits, and the one that only the command needs.
struct InputLimits : Limits {
  size_t image_pixels = 128'000'000;
};

/// Throws LimitExceeded, with `finding`, if `amount` is past the limit of that name and value.
inline void check_limit(std::string_view finding, size_t amount, std::string_view name,
                        size_t limit) {
  if (amount <= limit) return;
  throw LimitExceeded(
      fmt::format("{}; the limit is {} (to raise it, pass --limit {}=N)", finding, limit, name));
}

}  // namespace lamina::cli
