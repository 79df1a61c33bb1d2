#include "cpu/simd/instruction_set.h"

#include <array>

#ifdef __aarch64__
#include <asm/hwcap.h>
#include <sys/auxv.h>
#endif

namespace lamina::cpu {

std::string_view name_of(InstructionSet set) {
  constexpr std::array<std::string_view, 8> kNames{"Baseline", "DotProd", "I8MM",       "AVX2",
                                                   "AVXVNNI",  "AVX512",  "AVX512VNNI", "Zen5"};
  return kNames.at(static_cast<size_t>(set));
}

// Highway can tell too, but its library spends milliseconds on timers as it loads.
std::vector<InstructionSet> runnable_instruction_sets() {
#if defined(__x86_64__) || defined(__i386__)
  __builtin_cpu_init();
  if (!__builtin_cpu_supports("ssse3")) return {};
  std::vector sets{InstructionSet::Baseline};
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
      __builtin_cpu_supports("bmi2") && __builtin_cpu_supports("f16c")) {
    sets.push_back(InstructionSet::Avx2);
    if (__builtin_cpu_supports("avxvnni")) sets.push_back(InstructionSet::AvxVnni);
  }
  if (__builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512dq") &&
      __builtin_cpu_supports("avx512bw")) {
    sets.push_back(InstructionSet::Avx512);
    if (__builtin_cpu_supports("avx512vnni"))
      sets.insert(sets.end(), {InstructionSet::Avx512Vnni, InstructionSet::Zen5});
  }
#if defined(LAMINA_ONLY_AVX512)
  std::erase_if(sets, [](InstructionSet set) { return set < InstructionSet::Avx512; });
#elif defined(LAMINA_ONLY_AVX2)
  std::erase_if(sets, [](InstructionSet set) { return float_lanes(set) != 8; });
#endif
  return sets;
#elif defined(__aarch64__)
  std::vector sets{InstructionSet::Baseline};
  constexpr unsigned long kDotsAndHalves = HWCAP_ASIMDDP | HWCAP_ASIMDHP;
  if ((getauxval(AT_HWCAP) & kDotsAndHalves) == kDotsAndHalves) {
    sets.push_back(InstructionSet::DotProd);
    if ((getauxval(AT_HWCAP2) & HWCAP2_I8MM) != 0) sets.push_back(InstructionSet::I8mm);
  }
  return sets;
#else
  return {InstructionSet::Baseline};
#endif
}

InstructionSet default_instruction_set() {
  std::vector<InstructionSet> sets = runnable_instruction_sets();
#if defined(__x86_64__) || defined(__i386__)
  // Of AMD's cores, Zen 5 is the first with this extension.
  if (!__builtin_cpu_is("amd") || !__builtin_cpu_supports("avx512vp2intersect"))
    std::erase(sets, InstructionSet::Zen5);
#endif
  return sets.empty() ? InstructionSet::Baseline : sets.back();
}

}  // namespace lamina::cpu
