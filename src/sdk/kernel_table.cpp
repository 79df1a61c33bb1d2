#include "lamina/backend/kernel_table.h"

#include <algorithm>
#include <tuple>

#include "core/checked.h"
#include "core/strings.h"
#include "lamina/layers/structural.h"

namespace lamina {
namespace {

Refusal no_kernel(const Layer& layer, std::string_view backend) {
  const auto* stand_in = layer.get_if<StandIn>();
  if (stand_in == nullptr) {
    return {"layer",
            "the layer",
            std::string(layer.type_name()),
            {},
            fmt::format("{} has no kernel for {}", backend, layer.type_name())};
  }
  const std::string name = printable(stand_in->name);
  const std::string cause =
      stand_in->reason.empty() ? "Lamina has no layer for it" : printable(stand_in->reason);
  return {"operator",
          "the operator",
          name,
          {},
          fmt::format("{} does not claim the operator {}: {}", backend, name, cause)};
}

/// How one kernel fares.
struct Miss {
  bool fails_first_rule = false;
  std::vector<Refusal> refusals;

  auto distance() const { return std::tuple(fails_first_rule, refusals.size()); }
};

Miss evaluate(const Kernel& kernel, const Operation& operation) {
  Miss miss;
  for (const Rule& rule : kernel.rules) {
    if (std::optional<Refusal> refusal = rule(operation)) {
      miss.fails_first_rule |= &rule == kernel.rules.data();
      miss.refusals.push_back(std::move(*refusal));
    }
  }
  return miss;
}

/// Widens `refusal` by what another kernel would have accepted in the same place.
void merge_alternatives(Refusal& refusal, const Miss& other) {
  for (const Refusal& theirs : other.refusals) {
    if (theirs.rule != refusal.rule || theirs.slot != refusal.slot) continue;
    for (const std::string& accepted : theirs.accepted) {
      if (std::ranges::find(refusal.accepted, accepted) == refusal.accepted.end()) {
        refusal.accepted.push_back(accepted);
      }
    }
  }
}

}  // namespace

void KernelTable::add(Kernel kernel) {
  const auto place = std::ranges::upper_bound(kernels_, kernel.layer, {}, &Kernel::layer);
  kernels_.insert(place, std::move(kernel));
}

void KernelTable::add_inference(std::string name, StandIn::Inference inference) {
  inferences_.emplace_back(std::move(name), std::move(inference));
}

StandIn::Inference KernelTable::inference_for(std::string_view name) const {
  for (const auto& [known, inference] : inferences_) {
    if (known == name) return inference;
  }
  return {};
}

std::span<const Kernel> KernelTable::kernels_for(const LayerType& layer) const {
  return std::ranges::equal_range(kernels_, &layer, {}, &Kernel::layer);
}

const Kernel* KernelTable::find(const Operation& operation) const {
  for (const Kernel& kernel : kernels_for(operation.layer().type())) {
    if (std::ranges::none_of(kernel.rules,
                             [&](const Rule& rule) { return rule(operation).has_value(); })) {
      return &kernel;
    }
  }
  return nullptr;
}

std::vector<Refusal> KernelTable::refusals(const Operation& operation,
                                           std::string_view backend) const {
  if (find(operation) != nullptr) return {};
  std::vector<Miss> misses;
  for (const Kernel& kernel : kernels_for(operation.layer().type())) {
    misses.push_back(evaluate(kernel, operation));
  }
  if (misses.empty()) return {no_kernel(operation.layer(), backend)};

  const Miss& nearest = *std::ranges::min_element(misses, {}, &Miss::distance);
  std::vector<Refusal> refusals = nearest.refusals;
  if (nearest.fails_first_rule) refusals[0].accepted.clear();
  for (Refusal& refusal : refusals) {
    for (const Miss& other : misses) {
      if (other.fails_first_rule == nearest.fails_first_rule) merge_alternatives(refusal, other);
    }
    if (refusal.text.empty()) {
      refusal.text = fmt::format("{} is {}; {} takes {}", refusal.slot, refusal.found, backend,
                                 join_alternatives(refusal.accepted));
    }
  }
  return refusals;
}

}  // namespace lamina
