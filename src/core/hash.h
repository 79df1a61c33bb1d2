#pragma once

#include <cstddef>
#include <span>
#include <string>

namespace lamina {

inline constexpr size_t kHashBytes = 16;

/// `kHashBytes` that tell contents apart, unless somebody set out to make them collide.
std::string hash_of(std::span<const std::byte> bytes);
inline std::string hash_of(const std::string& text) {
  return hash_of(std::as_bytes(std::span(text)));
}

std::string to_hex(const std::string& bytes);

}  // namespace lamina
