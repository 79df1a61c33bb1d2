#pragma once

// Chooses Highway's targets, and holds every test of its version. Include it before any Highway
// header. A file of kernels looks like this:
//
//   #include "cpu/simd/targets.h"
//
//   #undef HWY_TARGET_INCLUDE
//   #define HWY_TARGET_INCLUDE "cpu/this_file.cpp"
//   #include <hwy/foreach_target.h>
//   #include <hwy/highway.h>
//
//   HWY_BEFORE_NAMESPACE();
//   namespace lamina::cpu::HWY_NAMESPACE {
//   void negate(float* row, size_t count) { ... }
//   }
//   HWY_AFTER_NAMESPACE();
//
//   #if HWY_ONCE
//   namespace lamina::cpu {
//   Kernel negate_for(InstructionSet set) { return LAMINA_FOR_TARGET(set, negate); }
//   }
//   #endif
//
// On every target a vector has at least 128 bits and a size that is known at compile time.

#include "cpu/simd/instruction_set.h"

// Highway's own fallback under GCC 12 has a single lane and lacks many operations. SSSE3 stands in
// for it on x86, and the 128-bit emulation on processors that have no target of their own here.
#if defined(LAMINA_ONLY_AVX512)
#define HWY_COMPILE_ONLY_STATIC
#define HWY_BASELINE_TARGETS HWY_AVX3
#elif defined(LAMINA_ONLY_AVX2)
#define HWY_COMPILE_ONLY_STATIC
#define HWY_BASELINE_TARGETS HWY_AVX2
#elif defined(__x86_64__) || defined(__i386__)
#define HWY_WANT_SSSE3 1
#define HWY_DISABLED_TARGETS (~(HWY_SSSE3 | HWY_AVX2 | HWY_AVX3))
#elif defined(__aarch64__)
#define HWY_COMPILE_ONLY_STATIC
#define HWY_DISABLED_TARGETS (HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128)
#else
#define HWY_BROKEN_EMU128 0
#define HWY_COMPILE_ONLY_EMU128
#endif

/// The address of `function` as compiled for an InstructionSet. Use it under `#if HWY_ONCE`, in the
/// namespace that holds HWY_NAMESPACE. A template's arguments must not contain a comma.
#define LAMINA_FOR_TARGET(set, function)                               \
  ::lamina::cpu::for_target<decltype(&HWY_STATIC_DISPATCH(function))>( \
      set, &HWY_STATIC_DISPATCH(function), HWY_CHOOSE_AVX2(function), HWY_CHOOSE_AVX3(function))

/// Unrolls a loop with constant bounds completely, so that an array of vectors stays in registers.
#define LAMINA_UNROLL _Pragma("GCC unroll 32")

/// The same for a loop whose vectors would not fit in the registers of x86.
#ifdef __aarch64__
#define LAMINA_UNROLL_ON_NEON LAMINA_UNROLL
#else
#define LAMINA_UNROLL_ON_NEON
#endif

/// Follows the parameters of a lambda that handles vectors.
#define LAMINA_INLINE_LAMBDA HWY_ATTR __attribute__((always_inline))

namespace lamina::cpu {

/// Hides where a pointer or index came from. Otherwise the compiler turns a walk in an unrolled
/// loop into a register for each step, runs out of them, and spills.
template <class T>
[[gnu::always_inline]] inline T opaque(T address) {
  asm("" : "+r"(address));
  return address;
}

template <class Pointer>
Pointer for_target(InstructionSet set, Pointer baseline, Pointer avx2, Pointer avx512) {
  if (set >= InstructionSet::Avx512) return avx512;
  return set >= InstructionSet::Avx2 ? avx2 : baseline;
}

}  // namespace lamina::cpu
