#include "lamina/backend/region.h"

#include "core/checked.h"
#include "core/constant_keys.h"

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

std::string KernelContext::consume(std::string_view format, std::span<const size_t> slots) {
  std::string key;
  append_key(key, format);
  for (const size_t slot : slots) {
    if (!operation_.has_input(slot)) {
      append_key(key, std::string_view());
      continue;
    }
    const ConstantData data = constant(slot);
    if (!data)
      throw BackendError(fmt::format("input {} is not constant, so cannot be packed", slot));
    append_key(key, data.key());
    run_time_inputs_[slot] = kAbsent;
  }
  return key;
}

}  // namespace lamina
