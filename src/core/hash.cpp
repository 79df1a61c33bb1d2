#include "core/hash.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace lamina {

std::string hash_of(std::span<const std::byte> bytes) {
  XXH128_canonical_t hash;
  static_assert(sizeof hash == kHashBytes);
  XXH128_canonicalFromHash(&hash, XXH3_128bits(bytes.data(), bytes.size()));
  return {reinterpret_cast<const char*>(&hash), sizeof hash};
}

}  // namespace lamina
