#include "cpu/cpu_backend.h"

#include <fmt/core.h>

#include <memory>
#include <string>
#include <vector>

#include "cpu/fusion/groups.h"
#include "cpu/kernels.h"
#include "cpu/products/product_table.h"
#include "lamina/error.h"
#include "lamina/text.h"

namespace lamina {
namespace {

using cpu::InstructionSet;

constexpr const char* kId = "CpuAcc";
constexpr uint32_t kMaxThreads = 64;

class CpuBackend final : public Backend {
 public:
  CpuBackend(InstructionSet set, cpu::HalfPrecision halves, int threads)
      : Backend(
            kId,
            StandardCapabilities{.non_const_weights = true, .has_fp16 = halves.for_float16}.list(),
            cpu::cpu_kernels(set)),
        set_(set),
        halves_(halves),
        threads_(threads) {}

  int preferred_threads() const override { return threads_; }
  std::vector<Step> compile(const Region& region) const override {
    std::vector<Step> steps;
    if (const std::optional<cpu::Group> group = cpu::evident_group(region)) {
      steps.push_back(cpu::build_group(*this, kernels(), region, *group, set_));
      return steps;
    }
    std::vector<cpu::FusedLayer> layers = cpu::fuse_epilogues(region, set_, halves_);
    cpu::gather_siblings(region, layers);
    for (const cpu::Group& group : cpu::find_groups(region, layers)) {
      steps.push_back(cpu::build_group(*this, kernels(), region, group, set_));
    }
    return steps;
  }

 private:
  InstructionSet set_;
  cpu::HalfPrecision halves_;
  int threads_;
};

template <class T>
T option(std::span<const Setting> options, std::string_view name) {
  return std::get<T>(get_capability(options, name).value());
}

InstructionSet instruction_set_named(const std::string& name) {
  const std::vector<InstructionSet> sets = cpu::runnable_instruction_sets();
  if (sets.empty()) throw BackendError("this build has no kernels for this processor");
  std::vector<std::string> names;
  for (const InstructionSet set : sets) {
    if (name == name_of(set)) return set;
    names.emplace_back(name_of(set));
  }
  throw InvalidArgument(
      fmt::format("{}'s InstructionSet is {}; here it can be {}", kId, quote(name), join(names)));
}

std::shared_ptr<const Backend> create(std::span<const Setting> options) {
  const auto threads = option<uint32_t>(options, "NumberOfThreads");
  if (threads > kMaxThreads) {
    throw InvalidArgument(
        fmt::format("{}'s NumberOfThreads is {}; the most is {}", kId, threads, kMaxThreads));
  }
  const InstructionSet set = instruction_set_named(option<std::string>(options, "InstructionSet"));
  const bool is_fast = option<bool>(options, "FastMathEnabled");
  const bool halves = (is_fast || option<bool>(options, "HalfPrecision")) &&
                      cpu::product_kernel(set, cpu::OperandTypes::InHalves) != nullptr;
  return std::make_shared<CpuBackend>(set, cpu::HalfPrecision{halves, halves && is_fast},
                                      static_cast<int>(threads));
}

}  // namespace

BackendFactory cpu_backend_factory() {
  return {kId,
          {{"FastMathEnabled", false},
           {"NumberOfThreads", uint32_t{0}},
           {"InstructionSet", std::string(name_of(cpu::default_instruction_set()))},
           {"HalfPrecision", false}},
          create};
}

}  // namespace lamina
