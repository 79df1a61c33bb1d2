#pragma once

#include <cstddef>
#include <type_traits>

namespace lamina {

inline constexpr size_t kCacheLine = 64;

/// For a count and a step that are not negative.
template <class T>
constexpr T divide_rounding_up(T count, std::type_identity_t<T> step) {
  return (count / step) + (count % step != 0 ? 1 : 0);
}

template <class T>
constexpr T round_up(T count, std::type_identity_t<T> step) {
  return divide_rounding_up(count, step) * step;
}

}  // namespace lamina
