#pragma once

// This program replaces `operator new`, to count allocations and to make them fail.

#include <cstddef>

namespace lamina::test {

/// By all threads, so far.
size_t allocations();
size_t live_bytes();

/// While it lives, `allowed` allocations succeed and then `failing` ones fail.
class Shortage {
 public:
  Shortage(size_t allowed, size_t failing);
  Shortage(const Shortage&) = delete;
  Shortage& operator=(const Shortage&) = delete;
  ~Shortage();
};

/// Whether the tests are to try everything, and not a sample: `make check-memory`.
bool is_exhaustive();

}  // namespace lamina::test
