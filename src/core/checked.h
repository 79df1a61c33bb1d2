#pragma once

// Arithmetic on numbers that come from a model. Each function throws InvalidModel on overflow.

#include <fmt/core.h>

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <utility>

#include "core/rounding.h"
#include "lamina/error.h"

namespace lamina {

[[noreturn]] void throw_invalid(fmt::string_view format, fmt::format_args arguments);

/// Throws InvalidModel with a formatted message.
template <class... Args>
[[noreturn]] void invalid(fmt::format_string<Args...> format, Args&&... arguments) {
  throw_invalid(format, fmt::make_format_args(arguments...));
}

inline int64_t checked_add(int64_t a, int64_t b) {
  int64_t sum = 0;
  if (__builtin_add_overflow(a, b, &sum)) invalid("{} + {} overflows", a, b);
  return sum;
}

inline int64_t checked_mul(int64_t a, int64_t b) {
  int64_t product = 0;
  if (__builtin_mul_overflow(a, b, &product)) invalid("{} * {} overflows", a, b);
  return product;
}

/// `what` names the value in the message.
template <class To, class From>
To checked_cast(From value, std::string_view what) {
  if (!std::in_range<To>(value)) invalid("{} is {}, which is out of range", what, value);
  return static_cast<To>(value);
}

}  // namespace lamina
