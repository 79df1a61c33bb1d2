#include "plan/context.h"

#include <algorithm>

namespace lamina {

Support ListedBackend::check(const Operation& operation) const {
  if (backend) return backend->check(operation);
  return {id, {{"backend", "the backend", "unavailable", {}, unavailable_because}}};
}

const Pin* PlanContext::pin_for(const Node& node) const {
  if (node.is_conversion) return nullptr;
  return pin_for(node.name, node.absorbed, node.layer.type_name());
}

const Pin* PlanContext::pin_for(std::string_view name, std::span<const std::string> absorbed,
                                std::string_view type) const {
  const auto find = [&](std::string_view layer) -> const Pin* {
    const auto found = std::ranges::find(pins, layer, &Pin::layer);
    return found != pins.end() ? &*found : nullptr;
  };
  if (const Pin* pin = find(name)) return pin;
  for (const std::string& other : absorbed) {
    if (const Pin* pin = find(other)) return pin;
  }
  return find(type);
}

std::span<const ListedBackend> PlanContext::candidates(const Node& node) const {
  if (node.is_conversion) return with_converters;
  const Pin* pin = pins.empty() ? nullptr : pin_for(node);
  if (pin == nullptr) return backends;
  return {std::ranges::find(backends, pin->backend, &ListedBackend::id), 1};
}

uint32_t PlanContext::position_of(const Backend& backend) const {
  const auto is_it = [&](const ListedBackend& listed) { return listed.backend.get() == &backend; };
  return static_cast<uint32_t>(std::ranges::find_if(with_converters, is_it) -
                               with_converters.begin());
}

StandIn::Inference PlanContext::inference_for(const Node& node) const {
  const auto* custom = node.layer.get_if<StandIn>();
  if (custom == nullptr || custom->inference) return {};
  for (const ListedBackend& listed : candidates(node)) {
    if (!listed.backend) continue;
    if (StandIn::Inference found = listed.backend->inference_for(custom->name)) return found;
  }
  return {};
}

}  // namespace lamina
