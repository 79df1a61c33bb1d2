#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

namespace lamina::cpu {

/// The SIMD targets that every kernel is compiled for.
enum class InstructionSet : uint8_t {
  Baseline,  ///< SSSE3 on x86, NEON on Arm, and emulated 128-bit vectors elsewhere.
  DotProd,   ///< NEON's kernels, but for `sdot` in 8-bit products, and half precision.
  I8mm,      ///< The same with `smmla`.
  Avx2,
  AvxVnni,  ///< AVX2's kernels, but for `vpdpbusd` in 8-bit matrix products.
  Avx512,
  Avx512Vnni,  ///< AVX-512's kernels, but for `vpdpbusd` and `vpdpwssd` in integer matrix products.
  Zen5,        ///< The same instructions, with float products that use that core's spare adders.
};

/// The value of the `InstructionSet` backend option that selects `set`.
std::string_view name_of(InstructionSet set);

/// The sets that this build has and this machine runs, narrowest first. It may be empty.
std::vector<InstructionSet> runnable_instruction_sets();

/// The set that CpuAcc uses unless it is asked for another.
InstructionSet default_instruction_set();

/// How many floats one vector holds.
constexpr size_t float_lanes(InstructionSet set) {
  if (set >= InstructionSet::Avx512) return 16;
  return set >= InstructionSet::Avx2 ? 8 : 4;
}

inline constexpr size_t kMostLanes = float_lanes(InstructionSet::Avx512);

/// Whether this is a build for AArch64, where every set is NEON's.
#ifdef __aarch64__
inline constexpr bool kNeon = true;
#else
inline constexpr bool kNeon = false;
#endif

/// Whether one of its instructions adds four products of bytes to each lane.
constexpr bool has_byte_dots(InstructionSet set) {
  using enum InstructionSet;
  return set != Baseline && set != Avx2 && set != Avx512;
}

/// Whether `set` has 32 vector registers, not 16.
constexpr bool has_32_registers(InstructionSet set) {
  return kNeon || set >= InstructionSet::Avx512;
}

}  // namespace lamina::cpu
