#pragma once

// AddressSanitizer sees only whole heap blocks. These tell it which parts of one may be touched,
// and do nothing in other builds.

#include <cstddef>

#if defined(__SANITIZE_ADDRESS__)
#define LAMINA_ASAN
#elif defined(__has_feature)
#if __has_feature(address_sanitizer)
#define LAMINA_ASAN
#endif
#endif

#ifdef LAMINA_ASAN
#include <sanitizer/asan_interface.h>
#include <sanitizer/lsan_interface.h>
#endif

namespace lamina {

#ifdef LAMINA_ASAN
constexpr bool kPoisons = true;
inline void poison(const void* data, size_t bytes) { __asan_poison_memory_region(data, bytes); }
inline void unpoison(const void* data, size_t bytes) { __asan_unpoison_memory_region(data, bytes); }
/// Ends the process if it has leaked, as `exit` would and `_exit` does not.
inline void check_for_leaks() { __lsan_do_leak_check(); }
#else
constexpr bool kPoisons = false;
inline void poison(const void* /*data*/, size_t /*bytes*/) {}
inline void unpoison(const void* /*data*/, size_t /*bytes*/) {}
inline void check_for_leaks() {}
#endif

/// The room to set aside for `bytes`, so that an overrun meets poison and not a neighbour.
constexpr size_t with_red_zone(size_t bytes) { return kPoisons && bytes > 0 ? bytes + 64 : bytes; }

}  // namespace lamina
