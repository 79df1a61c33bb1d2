#pragma once

#include <pthread.h>

#include <atomic>

namespace lamina {

/// Differs between a process and the child of its `fork`.
inline unsigned fork_generation() {
  static std::atomic<unsigned> generation{0};
  [[maybe_unused]] static const int kRegistered =
      pthread_atfork(nullptr, nullptr, [] { ++generation; });
  return generation.load(std::memory_order_relaxed);
}

}  // namespace lamina
