#pragma once

#include <cstdint>

#if !defined(__x86_64__) && !defined(__aarch64__)
#include <cfenv>
#endif

namespace lamina {

/// How a thread rounds, whether it flushes denormals, and what it traps. `Standard` rounds to
/// nearest and traps nothing; `Flushing` also takes denormal operands and results as zero.
#if defined(__x86_64__)
enum class FloatMode : uint32_t { Standard = 0x1F80, Flushing = Standard | 0x8000 | 0x0040 };

inline FloatMode current_float_mode() { return FloatMode{__builtin_ia32_stmxcsr()}; }
inline void set_float_mode(FloatMode mode) { __builtin_ia32_ldmxcsr(static_cast<uint32_t>(mode)); }
#elif defined(__aarch64__)
enum class FloatMode : uint64_t { Standard = 0, Flushing = 1 << 24 };

inline FloatMode current_float_mode() {
  uint64_t mode = 0;
  asm volatile("mrs %0, fpcr" : "=r"(mode));
  return FloatMode{mode};
}
inline void set_float_mode(FloatMode mode) {
  asm volatile("msr fpcr, %0" : : "r"(static_cast<uint64_t>(mode)) : "memory");
}
#else
enum class FloatMode : int { Standard = FE_TONEAREST, Flushing = Standard };

inline FloatMode current_float_mode() { return FloatMode{std::fegetround()}; }
inline void set_float_mode(FloatMode mode) { std::fesetround(static_cast<int>(mode)); }
#endif

/// While it lives, this thread is in `mode`, whatever the host program has set.
class ScopedFloatMode {
 public:
  explicit ScopedFloatMode(FloatMode mode = FloatMode::Standard) { set_float_mode(mode); }
  ScopedFloatMode(const ScopedFloatMode&) = delete;
  ScopedFloatMode& operator=(const ScopedFloatMode&) = delete;
  ~ScopedFloatMode() { set_float_mode(saved_); }

 private:
  FloatMode saved_ = current_float_mode();
};

}  // namespace lamina
