#pragma once

#include <cstdint>

namespace lamina {

/// How a thread rounds, whether it flushes denormals, and what it traps.
enum class FloatMode : uint64_t {};

FloatMode current_float_mode();
/// Rounds to nearest and traps nothing.
FloatMode standard_float_mode();
/// The same, and flushes denormals.
FloatMode kernel_float_mode();

/// While it lives, this thread is in `mode`, whatever the host program has set.
class ScopedFloatMode {
 public:
  explicit ScopedFloatMode(FloatMode mode = kernel_float_mode());
  ScopedFloatMode(const ScopedFloatMode&) = delete;
  ScopedFloatMode& operator=(const ScopedFloatMode&) = delete;
  ~ScopedFloatMode();

 private:
  FloatMode saved_;
};

}  // namespace lamina
