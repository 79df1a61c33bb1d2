#include "core/float_mode.h"

#if !defined(__x86_64__) && !defined(__aarch64__)
#include <cfenv>
#endif

namespace lamina {
namespace {

#if defined(__x86_64__)
constexpr uint64_t kStandard = 0x1F80U;         // All exceptions masked.
constexpr uint64_t kFlush = 0x8000U | 0x0040U;  // Results, and operands.
uint64_t get_mode() { return __builtin_ia32_stmxcsr(); }
void set_mode(uint64_t mode) { __builtin_ia32_ldmxcsr(static_cast<uint32_t>(mode)); }
#elif defined(__aarch64__)
constexpr uint64_t kStandard = 0;
constexpr uint64_t kFlush = uint64_t{1} << 24U;
uint64_t get_mode() {
  uint64_t mode = 0;
  asm volatile("mrs %0, fpcr" : "=r"(mode));
  return mode;
}
void set_mode(uint64_t mode) { asm volatile("msr fpcr, %0" : : "r"(mode)); }
#else
constexpr uint64_t kStandard = FE_TONEAREST;
constexpr uint64_t kFlush = 0;
uint64_t get_mode() { return static_cast<uint64_t>(std::fegetround()); }
void set_mode(uint64_t mode) { std::fesetround(static_cast<int>(mode)); }
#endif

}  // namespace

FloatMode current_float_mode() { return FloatMode{get_mode()}; }

FloatMode standard_float_mode() { return FloatMode{kStandard}; }

FloatMode kernel_float_mode() { return FloatMode{kStandard | kFlush}; }

ScopedFloatMode::ScopedFloatMode(FloatMode mode) : saved_(current_float_mode()) {
  set_mode(static_cast<uint64_t>(mode));
}

ScopedFloatMode::~ScopedFloatMode() { set_mode(static_cast<uint64_t>(saved_)); }

}  // namespace lamina
