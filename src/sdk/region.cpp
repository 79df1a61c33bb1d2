#include "lamina/backend/region.h"

#include "core/checked.h"

namespace lamina {

KernelContext::KernelContext(const Region& region, const Node& node)
    : region_(region),
      node_(node),
      operation_(region.graph.operation(node)),
      run_time_inputs_(node.inputs) {}

ConstantData KernelContext::constant(size_t slot) const {
  return operation_.has_input(slot) ? region_.graph.constant(node_.inputs[slot]) : ConstantData();
}

Step KernelContext::step(std::unique_ptr<Workload> workload, std::string kernel) const {
  return {std::move(workload), run_time_inputs_, node_.outputs, {&node_}, std::move(kernel)};
}

std::vector<ConstantData> KernelContext::consume(std::span<const size_t> slots) {
  std::vector<ConstantData> constants;
  constants.reserve(slots.size());
  for (const size_t slot : slots) {
    if (constants.emplace_back(constant(slot))) {
      run_time_inputs_[slot] = kAbsent;
    } else if (operation_.has_input(slot)) {
      throw BackendError(fmt::format("input {} is not constant, so cannot be packed", slot));
    }
  }
  return constants;
}

}  // namespace lamina
