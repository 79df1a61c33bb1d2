#pragma once

#include <cstddef>
#include <type_traits>

namespace lamina {

/// Calls `body(bytes)`. The sizes of elements and pixels arrive as constants, so that copying one
/// compiles to a move or two instead of a call.
template <class Body>
void with_run_size(size_t bytes, const Body& body) {
  switch (bytes) {
    case 1:
      return body(std::integral_constant<size_t, 1>());
    case 2:
      return body(std::integral_constant<size_t, 2>());
    case 3:
      return body(std::integral_constant<size_t, 3>());
    case 4:
      return body(std::integral_constant<size_t, 4>());
    case 8:
      return body(std::integral_constant<size_t, 8>());
    case 12:
      return body(std::integral_constant<size_t, 12>());
    case 16:
      return body(std::integral_constant<size_t, 16>());
    default:
      return body(bytes);
  }
}

}  // namespace lamina
