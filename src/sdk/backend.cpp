#include "lamina/backend/backend.h"

#include <algorithm>

#include "core/checked.h"
#include "core/errors.h"
#include "core/strings.h"
#include "graph/nodes.h"
#include "lamina/layer_type.h"

namespace lamina {
namespace {

/// The `NonConstWeights` gate, for every layer that has weights or a bias.
void refuse_run_time_weights(const Operation& operation, Support& support) {
  const std::vector<Slot>& slots = operation.layer().type().inputs;
  for (size_t slot = 0; slot < slots.size(); ++slot) {
    if (!slots[slot].is_weight) continue;
    std::optional<Refusal> refusal = is_constant(input(slot))(operation);
    if (!refusal) continue;
    std::erase_if(support.refusals, [&](const Refusal& earlier) {
      return earlier.rule == refusal->rule && earlier.slot == refusal->slot;
    });
    refusal->text = fmt::format("{} ({}) is a run-time tensor; {} lacks NonConstWeights",
                                refusal->slot, slots[slot].name, support.backend);
    support.refusals.push_back(std::move(*refusal));
  }
}

/// Such a layer never runs, and nothing bounds the other extents of its empty tensors.
bool gives_nothing(const Operation& operation) {
  const std::vector<TensorInfo>& outputs = operation.outputs();
  return !outputs.empty() && std::ranges::none_of(outputs, &TensorInfo::elements);
}

}  // namespace

Capabilities StandardCapabilities::list() const {
  return {{"NonConstWeights", non_const_weights},
          {"ConstantTensorsAsInputs", constant_tensors_as_inputs},
          {"AsyncExecution", async_execution},
          {"ProtectedContentAllocation", protected_content_allocation},
          {"PreImportIOTensors", pre_import_io_tensors},
          {"ExternallyManagedMemory", externally_managed_memory},
          {"SingleAxisPacking", single_axis_packing},
          {"MultiAxisPacking", multi_axis_packing},
          {"HasFp16", has_fp16},
          {"AllOrNothing", all_or_nothing},
          {"Rounding", std::string(to_string(rounding))}};
}

Backend::Backend(std::string id, Capabilities capabilities, KernelTable kernels)
    : id_(std::move(id)),
      capabilities_(std::move(capabilities)),
      kernels_(std::move(kernels)),
      takes_run_time_weights_(has_matching_capability(capabilities_, {"NonConstWeights", true})),
      takes_turns_(has_matching_capability(capabilities_, {"AsyncExecution", false})) {}

Backend::~Backend() = default;

Support Backend::check(const Operation& operation) const {
  // The runtime carries out control flow, whichever backends run the layers inside it.
  if (operation.layer().type().is_control_flow) return {id_};
  Support support{id_, refusals(operation)};
  if (!takes_run_time_weights_) refuse_run_time_weights(operation, support);
  return support;
}

bool Backend::accepts(const Operation& operation) const {
  if (!takes_run_time_weights_ || operation.layer().type().is_control_flow)
    return check(operation).supported();
  return kernels_.find(operation) != nullptr || (kernels_.empty() && refusals(operation).empty());
}

std::vector<Refusal> Backend::refusals(const Operation& operation) const {
  return kernels_.refusals(operation, id_);
}

StandIn::Inference Backend::inference_for(std::string_view custom_operator) const {
  return kernels_.inference_for(custom_operator);
}

std::vector<Step> Backend::compile(const Region& region) const {
  std::vector<Step> steps;
  steps.reserve(region.nodes.size());
  for (const Node& node : region.nodes) steps.push_back(build(region, node));
  return steps;
}

Step Backend::build(const Region& region, const Node& node) const {
  KernelContext context(region, node);
  Support gate{id_};
  if (!takes_run_time_weights_) refuse_run_time_weights(context.operation(), gate);
  const Kernel* kernel = gate ? kernels_.find(context.operation()) : nullptr;
  if (kernel == nullptr) {
    std::vector<std::string> reasons;
    for (const Refusal& refusal : check(context.operation()).refusals) {
      reasons.push_back(refusal.text);
    }
    throw BackendError(fmt::format("{} refuses {}: {}", id_, describe(node), join(reasons, "; ")));
  }
  if (gives_nothing(context.operation())) {
    Step step = context.step(make_workload([](const RunContext&) {}), kernel->name);
    // The plan would otherwise hold the weights as they were before packing.
    for (TensorId& input : step.inputs) {
      if (input != kAbsent && region.graph.constant(input)) input = kAbsent;
    }
    return step;
  }
  try {
    return context.step(kernel->make(context), kernel->name);
  } catch (const LimitExceeded&) {
    rethrow_with_context(describe(node));
  }
}

}  // namespace lamina
